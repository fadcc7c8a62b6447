//! Text from users, guests and the network, on its way into logs, Events and terminals.

/// `text` on one line, with control characters escaped, cut to `max_bytes`.
pub fn printable(text: &str, max_bytes: usize) -> String {
    const ELLIPSIS: char = '…';

    let mut line = String::new();
    for c in text.chars() {
        if c.is_control() || reorders_text(c) {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
        if line.len() > max_bytes {
            line.truncate(line.floor_char_boundary(max_bytes.saturating_sub(ELLIPSIS.len_utf8())));
            line.push(ELLIPSIS);
            break;
        }
    }
    line
}

/// Line separators, and the marks that override the direction of what follows.
fn reorders_text(c: char) -> bool {
    matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether `text` is a DNS label: the form of a namespace, a subresource and a plugin's name.
pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Whether `text` is short, and plain enough to stand unquoted in a metric's label or an Event's reason.
pub fn is_token(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-/".contains(&byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn terminal_codes_and_line_breaks_are_escaped() {
        assert_eq!(printable("é\n\x1b[2J\u{202e}\"", 99), "é\\n\\u{1b}[2J\\u{202e}\"");
    }

    proptest! {
        #[test]
        fn any_text_fits_on_one_line(text in "(?s).{0,40}", max in 3_usize..60) {
            let line = printable(&text, max);
            prop_assert!(line.len() <= max);
            prop_assert!(!line.contains(char::is_control));
        }
    }
}
