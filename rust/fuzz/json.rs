//! Any bytes as a whole file, as the history of a trainer state, and as JSON Lines.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for start in ["", "{\n  \"log_history\": [", "{\"step\": 1}\n"] {
        runsift_core::parse_bytes(&[start.as_bytes(), bytes].concat());
    }
});
