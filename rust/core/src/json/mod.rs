//! JSON, with the bare NaN and Infinity that Python writes: trainer states and other documents, and lines of metrics.

mod document;
mod entry;

pub use document::parse_document;
pub use entry::{is_entry, parse_line};
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};

pub fn cursor(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

/// Whether more input might have cured the error.
pub fn is_cut_off(error: &JiterError) -> bool {
    use JsonErrorType::{EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue};
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue
        )
    )
}
