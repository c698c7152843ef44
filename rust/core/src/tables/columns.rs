//! Column builders. A null is never written: a column only learns of it when a later row has a value, so a column
//! that a log does not use costs nothing.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::{Float64Type, Int8Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, ArrowPrimitiveType, DictionaryArray, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use indexmap::IndexMap;

pub trait Column: Default {
    /// Moves the rows into an allocation of their exact size, and keeps this one, which is warm, for more.
    fn take(&mut self) -> Self;
    /// Appends `other`, whose first row is to be row `at`.
    fn append(&mut self, at: usize, other: Self);
    /// Switches to the dictionary of `owner`, extending it as needed.
    fn recode(&mut self, _owner: &mut Self) {}
    /// `zeros` backs a column without values, and `owner` holds the dictionary.
    fn finish(self, len: usize, zeros: &Buffer, owner: &mut Self) -> ArrayRef;
}

/// An Arrow type with a value that stands for null while a column is built.
pub trait Nullable: ArrowPrimitiveType {
    const NULL: Self::Native;
}

macro_rules! nullable {
    ($($arrow:ty = $null:expr),*) => {$(impl Nullable for $arrow { const NULL: Self::Native = $null; })*};
}
nullable!(Int8Type = -1, Int32Type = i32::MIN, Int64Type = i64::MIN, TimestampMicrosecondType = i64::MIN);
nullable!(Float64Type = f64::MIN);

pub type Int32 = Numbers<Int32Type>;
pub type Int64 = Numbers<Int64Type>;
pub type Float64 = Numbers<Float64Type>;
pub type Time = Numbers<TimestampMicrosecondType>;

pub struct Numbers<T: Nullable> {
    values: Vec<T::Native>,
    has_gaps: bool,
}

impl<T: Nullable> Default for Numbers<T> {
    fn default() -> Self {
        Self { values: Vec::new(), has_gaps: false }
    }
}

impl<T: Nullable> Clone for Numbers<T> {
    fn clone(&self) -> Self {
        Self { values: self.values.clone(), has_gaps: self.has_gaps }
    }
}

impl<T: Nullable> Numbers<T> {
    /// For columns that every row fills.
    #[inline(always)]
    pub fn push(&mut self, value: T::Native) {
        self.values.push(value);
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, value: Option<T::Native>) {
        if let Some(value) = value {
            self.pad(row);
            self.values.push(value);
        }
    }

    #[inline(always)]
    pub fn fill(&mut self, rows: Range<usize>, value: Option<T::Native>) {
        let Some(value) = value else { return };
        self.pad(rows.start);
        // Writing a fixed width and dropping the excess beats a loop over the few rows of one line.
        self.values.extend_from_slice(&[value; 8]);
        self.values.resize(rows.end, value);
    }

    #[inline(always)]
    fn pad(&mut self, len: usize) {
        match len.saturating_sub(self.values.len()) {
            0 => return,
            1 => self.values.push(T::NULL),
            _ => self.values.resize(len, T::NULL),
        }
        self.has_gaps = true;
    }

    pub fn truncate(&mut self, len: usize) {
        self.values.truncate(len);
    }

    pub fn values(&self) -> &[T::Native] {
        &self.values
    }

    /// Changes every value that is not null, given its row.
    pub fn update(&mut self, change: impl Fn(usize, T::Native) -> T::Native) {
        for (row, value) in self.values.iter_mut().enumerate() {
            *value = if *value == T::NULL { T::NULL } else { change(row, *value) };
        }
    }

    fn into_array(mut self, len: usize, zeros: &Buffer) -> PrimitiveArray<T> {
        if self.values.is_empty() && len > 0 {
            let nulls = NullBuffer::new(BooleanBuffer::new(zeros.clone(), 0, len));
            return PrimitiveArray::new(ScalarBuffer::new(zeros.clone(), 0, len), Some(nulls));
        }
        self.pad(len);
        let nulls = self.has_gaps.then(|| {
            let valid = BooleanBuffer::collect_bool(len, |row| self.values[row] != T::NULL);
            // Some readers index a dictionary without looking at the null mask first.
            for value in &mut self.values {
                *value = if *value == T::NULL { T::Native::default() } else { *value };
            }
            NullBuffer::new(valid)
        });
        PrimitiveArray::new(self.values.into(), nulls)
    }
}

impl<T: Nullable> Column for Numbers<T> {
    fn take(&mut self) -> Self {
        let taken = self.clone();
        self.values.clear();
        self.has_gaps = false;
        taken
    }

    fn append(&mut self, at: usize, other: Self) {
        if !other.values.is_empty() {
            self.pad(at);
            self.values.extend(other.values);
            self.has_gaps |= other.has_gaps;
        }
    }

    fn finish(self, len: usize, zeros: &Buffer, _: &mut Self) -> ArrayRef {
        Arc::new(self.into_array(len, zeros))
    }
}

/// A dictionary column whose values are known in advance.
pub trait Choice {
    const NAMES: &[&str];
}

pub struct Choices<C>(pub Numbers<Int8Type>, std::marker::PhantomData<C>);

impl<C> Default for Choices<C> {
    fn default() -> Self {
        Self(Numbers::default(), std::marker::PhantomData)
    }
}

impl<C> Clone for Choices<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1)
    }
}

impl<C: Choice> Column for Choices<C> {
    fn take(&mut self) -> Self {
        Self(self.0.take(), self.1)
    }

    fn append(&mut self, at: usize, other: Self) {
        self.0.append(at, other.0);
    }

    fn finish(self, len: usize, zeros: &Buffer, _: &mut Self) -> ArrayRef {
        dictionary(self.0.into_array(len, zeros), Arc::new(StringArray::from(C::NAMES.to_vec())))
    }
}

/// A dictionary column. Codes are given in order of first appearance, so they do not depend on how input was cut.
#[derive(Default, Clone)]
pub struct Labels {
    pub codes: Int32,
    /// Each label, with the code of the one that last followed it: logs repeat their names in the same order.
    labels: IndexMap<Box<str>, i32, foldhash::fast::RandomState>,
    last: i32,
    array: Option<ArrayRef>,
}

impl Labels {
    /// The label that is likely to come next. `confirm` says that it did.
    #[inline(always)]
    pub fn expected(&self) -> Option<(i32, &[u8])> {
        let code = *self.labels.get_index(self.last as usize)?.1;
        Some((code, self.labels.get_index(code as usize)?.0.as_bytes()))
    }

    #[inline(always)]
    pub fn confirm(&mut self, code: i32) -> i32 {
        self.last = code;
        code
    }

    #[inline]
    pub fn code(&mut self, label: &[u8]) -> i32 {
        match self.expected() {
            Some((code, expected)) if expected == label => self.confirm(code),
            _ => self.look_up(label),
        }
    }

    fn look_up(&mut self, label: &[u8]) -> i32 {
        let label = str::from_utf8(label).map_or_else(|_| String::from_utf8_lossy(label), Into::into);
        let index = self.labels.get_index_of(&*label).unwrap_or_else(|| self.labels.insert_full(label.into(), 0).0);
        if let Some((_, next)) = self.labels.get_index_mut(self.last as usize) {
            *next = index as i32;
        }
        self.confirm(index as i32)
    }

    #[inline(always)]
    pub fn fill(&mut self, rows: Range<usize>, label: Option<&[u8]>) {
        let code = label.map(|label| self.code(label));
        self.codes.fill(rows, code);
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, label: Option<&[u8]>) {
        let code = label.map(|label| self.code(label));
        self.codes.set(row, code);
    }
}

impl Column for Labels {
    fn take(&mut self) -> Self {
        Self { codes: self.codes.take(), labels: std::mem::take(&mut self.labels), ..Self::default() }
    }

    fn append(&mut self, at: usize, other: Self) {
        self.codes.append(at, other.codes);
    }

    fn recode(&mut self, owner: &mut Self) {
        let adopt = |(label, _)| owner.labels.insert_full(label, 0).0 as i32;
        let codes: Vec<i32> = std::mem::take(&mut self.labels).into_iter().map(adopt).collect();
        if !codes.iter().copied().eq(0..codes.len() as i32) {
            self.codes.update(|_, code| codes[code as usize]);
        }
    }

    fn finish(self, len: usize, zeros: &Buffer, owner: &mut Self) -> ArrayRef {
        let labels = owner.array.get_or_insert_with(|| Arc::new(StringArray::from_iter_values(owner.labels.keys())));
        dictionary(self.codes.into_array(len, zeros), labels.clone())
    }
}

pub fn dictionary<K: arrow_array::types::ArrowDictionaryKeyType>(
    codes: PrimitiveArray<K>,
    labels: ArrayRef,
) -> ArrayRef {
    if cfg!(debug_assertions) {
        return Arc::new(DictionaryArray::new(codes, labels));
    }
    // SAFETY: every code was handed out as an index into these labels, as debug builds check above.
    Arc::new(unsafe { DictionaryArray::new_unchecked(codes, labels) })
}

/// The index of each row's file. The store supplies the paths, which all tables share.
#[derive(Default, Clone)]
pub struct Sources(pub Int32);

impl Sources {
    pub fn finish(self, len: usize, zeros: &Buffer, paths: &ArrayRef) -> ArrayRef {
        dictionary(self.0.into_array(len, zeros), paths.clone())
    }
}

/// Plain text, for values that seldom repeat. Every row fills it.
#[derive(Default, Clone)]
pub struct Texts {
    text: String,
    lengths: Vec<usize>,
}

impl Texts {
    pub fn push(&mut self, text: &[u8]) {
        let start = self.text.len();
        match str::from_utf8(text) {
            Ok(text) => self.text.push_str(text),
            Err(_) => self.text.push_str(&String::from_utf8_lossy(text)),
        }
        self.lengths.push(self.text.len() - start);
    }
}

impl Column for Texts {
    fn take(&mut self) -> Self {
        let taken = self.clone();
        self.text.clear();
        self.lengths.clear();
        taken
    }

    fn append(&mut self, _: usize, other: Self) {
        self.text.push_str(&other.text);
        self.lengths.extend(other.lengths);
    }

    fn finish(self, _: usize, _: &Buffer, _: &mut Self) -> ArrayRef {
        Arc::new(StringArray::new(OffsetBuffer::from_lengths(self.lengths), self.text.into_bytes().into(), None))
    }
}
