//! The binding: convert the arguments, release the GIL, call the core, convert the result. python/runsift/_core.pyi
//! documents it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use runsift_core::{Batches, Error, Options, Pattern};

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Python handles Ctrl-C between calls, so none takes longer than this.
const WAIT: Duration = Duration::from_millis(100);

fn to_python(error: Error) -> PyErr {
    match error {
        Error::Path(path, error) => {
            let cause = error.to_string();
            let cause = cause.split(" (os error").next().unwrap_or_default().to_owned();
            PyOSError::new_err((error.raw_os_error(), cause, path.into_os_string()))
        }
        Error::Pattern(problem) => PyValueError::new_err(problem),
    }
}

fn options(threads: Option<usize>, patterns: &[String], chunk_bytes: Option<u64>, bounded: bool) -> PyResult<Options> {
    // More threads would only wait for Python, each with its chunks in memory.
    const BOUNDED_THREADS: usize = 4;
    let default = Options::default();
    Ok(Options {
        threads: threads.unwrap_or(default.threads).min(if bounded { BOUNDED_THREADS } else { usize::MAX }),
        chunk_bytes: chunk_bytes.unwrap_or(default.chunk_bytes).max(1),
        patterns: patterns.iter().map(|pattern| Pattern::new(pattern)).collect::<Result<_, _>>().map_err(to_python)?,
        bounded,
    })
}

/// A table, offered through Arrow's C stream protocol without a copy.
#[pyclass(frozen)]
struct Stream(Vec<RecordBatch>);

#[pymethods]
impl Stream {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer ignore the request.
        drop(requested_schema);
        let batches = RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.0[0].schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
    }
}

fn streams(batches: Batches) -> HashMap<&'static str, Stream> {
    batches.into_iter().map(|(name, batches)| (name, Stream(batches))).collect()
}

fn unlocked<T, R: Send>(py: Python, state: &Mutex<T>, call: impl FnOnce(&mut T) -> R + Send) -> R
where
    T: Send,
{
    py.detach(|| call(&mut state.lock().expect("an earlier call panicked")))
}

#[pyclass(frozen)]
struct Reader(Mutex<runsift_core::Reader>);

#[pymethods]
impl Reader {
    #[new]
    #[pyo3(signature = (paths, threads, patterns, bounded, chunk_bytes=None))]
    fn new(
        py: Python,
        paths: Vec<PathBuf>,
        threads: Option<usize>,
        patterns: Vec<String>,
        bounded: bool,
        chunk_bytes: Option<u64>,
    ) -> PyResult<Self> {
        let options = options(threads, &patterns, chunk_bytes, bounded)?;
        Ok(Self(Mutex::new(py.detach(|| runsift_core::Reader::new(&paths, &options)).map_err(to_python)?)))
    }

    fn advance(&self, py: Python, max_rows: usize) -> bool {
        unlocked(py, &self.0, |reader| reader.advance(WAIT, max_rows))
    }

    fn progress(&self, py: Python) -> (u64, u64, usize) {
        unlocked(py, &self.0, |reader| (reader.read_bytes, reader.total_bytes, reader.held_rows()))
    }

    fn flush(&self, py: Python) -> HashMap<&'static str, Stream> {
        streams(unlocked(py, &self.0, runsift_core::Reader::flush))
    }
}

#[pyclass(frozen)]
struct Follower(Mutex<runsift_core::Follower>);

#[pymethods]
impl Follower {
    #[new]
    fn new(paths: Vec<PathBuf>, threads: Option<usize>, patterns: Vec<String>) -> PyResult<Self> {
        Ok(Self(Mutex::new(runsift_core::Follower::new(paths, options(threads, &patterns, None, false)?))))
    }

    fn poll(&self, py: Python, finished: bool) -> bool {
        unlocked(py, &self.0, |follower| follower.poll(finished))
    }

    fn advance(&self, py: Python) -> bool {
        unlocked(py, &self.0, |follower| follower.advance(WAIT))
    }

    fn snapshot(&self, py: Python) -> HashMap<&'static str, Stream> {
        streams(unlocked(py, &self.0, |follower| follower.snapshot()))
    }
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("OPTIMISED", !cfg!(debug_assertions))?;
    module.add_class::<Reader>()?;
    module.add_class::<Follower>()
}
