//! Any bytes as a log. The lines in front keep the file from being skipped as binary.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    runsift_core::parse_bytes(&[&b"log\n".repeat(512), bytes].concat());
});
