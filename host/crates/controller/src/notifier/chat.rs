//! A text as each chat service takes it. No text can mention anybody or disguise a link.

use serde_json::{Value, json};
use tagwire_core::text::printable_lines;
use tagwire_plugin::Format;

/// Slack recommends this limit for one message.
const MAX_TEXT_BYTES: usize = 4000;

/// Discord takes 2,000 characters, with the markup.
pub(crate) const MAX_BYTES_EVERYWHERE: usize = 1950;

/// Discord's flag against previews of links.
const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub(crate) fn body(format: Format, text: &str) -> Value {
    let mut text = printable_lines(text);
    let limit = if format == Format::Discord { MAX_BYTES_EVERYWHERE } else { MAX_TEXT_BYTES };
    text.truncate(text.floor_char_boundary(limit));
    match format {
        Format::Json => json!({"text": text}),
        Format::Slack => {
            json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")})
        }
        // Teams reads Markdown in a TextBlock, but not in a TextRun.
        Format::Teams => {
            let line = |text| json!({"type": "RichTextBlock", "spacing": "None", "inlines": [{"type": "TextRun", "text": text}]});
            let lines = text.lines().map(|own| line(if own.is_empty() { " " } else { own }));
            let card =
                json!({"type": "AdaptiveCard", "version": "1.2", "body": lines.collect::<Value>()});
            json!({
                "type": "message",
                "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
            })
        }
        // Only a backtick could end the block of code.
        Format::Discord => json!({
            "content": format!("```\n{}\n```", text.replace('`', "'")),
            "allowed_mentions": {"parse": []},
            "flags": SUPPRESS_EMBEDS,
        }),
    }
}
