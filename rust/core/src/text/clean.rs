//! Undoes what terminals and web pages do to text, so that nothing downstream has to know.

const ESCAPE: u8 = 0x1b;

/// Removes colour and cursor codes, turns U+00A0 into a space and a run of NULs into a carriage return, which ends a
/// record without ending the line. Returns the new length.
pub fn clean(text: &mut [u8]) -> usize {
    let (mut from, mut to) = (0, 0);
    loop {
        let intact = memchr::memchr3(0xc2, ESCAPE, 0, &text[from..]).unwrap_or(text.len() - from);
        if from != to {
            text.copy_within(from..from + intact, to);
        }
        (from, to) = (from + intact, to + intact);
        if from == text.len() {
            return to;
        }
        // Damage comes in clusters, so finish the line before searching again.
        while from < text.len() && text[from] != b'\n' {
            let (len, kept) = match text[from..] {
                [0xc2, 0xa0, ..] => (2, Some(b' ')),
                [ESCAPE, b'[', ref code @ ..] => {
                    let parameters = code.iter().take_while(|byte| (b'0'..=b'?').contains(byte)).count();
                    (2 + parameters + usize::from(code.get(parameters).is_some_and(u8::is_ascii_alphabetic)), None)
                }
                [ESCAPE, ..] => (1, None),
                [0, ..] => (text[from..].iter().take_while(|&&byte| byte == 0).count(), Some(b'\r')),
                _ => (1, Some(text[from])),
            };
            if let Some(byte) = kept {
                text[to] = byte;
                to += 1;
            }
            from += len;
        }
    }
}

#[test]
fn damage_is_undone_and_lines_are_kept() {
    let mut text = "a\u{a0}b\n\x1b[38;2;1;2;3mc\x1b[0m\n\0\0\0d\n£\x1b[\n".as_bytes().to_vec();
    let len = clean(&mut text);
    assert_eq!(&text[..len], "a b\nc\n\rd\n£\n".as_bytes());
}
