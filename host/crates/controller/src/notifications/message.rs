//! The messages that tell people about groups of entries. No I/O.

use std::fmt::Write;

use serde_json::{Value, json};
use tagwire_core::{
    policy::Topic,
    text::{printable, shell_word},
};
use tagwire_plugin::Format;

use super::batch::{Group, is_routine};
use crate::{
    journal::Entry,
    notifier::chat::{self, MAX_BYTES_EVERYWHERE},
};

/// One batch makes at most this many messages.
const MAX_MESSAGES: usize = 5;
const MAX_NAMED: usize = 5;
const MAX_LINE_BYTES: usize = 400;

/// Room for the line that says what was left out.
const MAX_BYTES: usize = MAX_BYTES_EVERYWHERE - 100;

/// The body of each message, with an entry that it tells of.
pub(super) fn bodies<'a>(
    format: Format,
    cluster: Option<&str>,
    groups: &'a [Group],
    mut omitted: usize,
) -> Vec<(Value, &'a Entry)> {
    let mut paragraphs: Vec<_> = groups.iter().map(|own| (own, paragraph(own, cluster))).collect();
    // If not all will fit, it is good news that is left out.
    if paragraphs.iter().map(|(_, text)| text.len()).sum::<usize>() > MAX_BYTES * MAX_MESSAGES / 2 {
        paragraphs.sort_by_key(|(group, _)| is_routine(group.topic));
    }
    let mut messages: Vec<(String, Vec<&Group>)> = Vec::new();
    for (group, paragraph) in paragraphs {
        let is_full = messages.len() == MAX_MESSAGES;
        match messages.last_mut() {
            Some((text, told)) if text.len() + paragraph.len() < MAX_BYTES => {
                text.extend(["\n\n", &paragraph]);
                told.push(group);
            }
            _ if is_full => omitted += group.count,
            _ => messages.push((paragraph, vec![group])),
        }
    }
    if let Some((text, _)) = messages.last_mut().filter(|_| omitted > 0) {
        _ = write!(
            text,
            "\n\n{omitted} more are left out; see `tagwire history` and `tagwire status`."
        );
    }

    let body = |(text, told): (String, Vec<&'a Group>)| {
        let mut body = chat::body(format, &text);
        match format {
            Format::Json => {
                body["cluster"] = json!(cluster);
                body["notifications"] = told.iter().map(|group| to_json(group)).collect();
            }
            // A plugin may format its text, but this is partly the tenants'.
            Format::Slack => body["mrkdwn"] = false.into(),
            Format::Teams | Format::Discord => {}
        }
        (body, &*told[0].first)
    };
    messages.into_iter().map(body).collect()
}

fn paragraph(group: &Group, cluster: Option<&str>) -> String {
    let Group { topic, first, objects, count, is_in_one_namespace } = group;
    let heading = match topic {
        Topic::Updated => "Updated",
        Topic::AwaitingApproval => "Awaiting approval",
        Topic::Refused => "Refused",
        Topic::Failed => "Failed",
        Topic::RolledBack => "Rolled back",
        Topic::Finished => "Finished",
        Topic::PullRequestOpened => "Pull request opened",
    };
    let what = match count {
        1 => first.object.to_string(),
        _ if *is_in_one_namespace => format!("{count} objects in {}", first.object.namespace),
        _ => format!("{count} objects in several namespaces"),
    };
    let cluster = cluster.map(|name| format!("[{name}] ")).unwrap_or_default();
    let mut lines = vec![format!("{cluster}{heading}: {what}")];
    if *count > 1 {
        let names: Vec<_> = objects.iter().take(MAX_NAMED).map(ToString::to_string).collect();
        let more = count.checked_sub(MAX_NAMED + 1).map(|more| format!(" and {} more", more + 1));
        lines.push(names.join(", ") + &more.unwrap_or_default());
    }
    let label = if *topic == Topic::RolledBack { "Back on" } else { "Image" };
    lines.extend(first.joined(|own| &own.to).map(|images| format!("{label}: {images}")));
    let is_about_images = *topic == Topic::Updated && !first.images.is_empty();
    lines.extend(if is_about_images {
        first.joined(|own| &own.cause).map(|cause| format!("Because: {cause}"))
    } else {
        Some(format!("Because: {}", first.message))
    });
    lines.extend(remedy(group).map(|remedy| format!("Next: {remedy}")));
    let lines: Vec<_> = lines.iter().map(|line| printable(line, MAX_LINE_BYTES)).collect();
    lines.join("\n")
}

/// For several objects, an entry's own remedy would help only the first.
fn remedy(Group { topic, first, count, is_in_one_namespace, .. }: &Group) -> Option<String> {
    if *count == 1 {
        return first.remedy.as_deref().map(String::from);
    }
    let image = first.images.first().filter(|_| *topic == Topic::AwaitingApproval)?;
    let scope =
        if *is_in_one_namespace { format!("-n {}", first.object.namespace) } else { "-A".into() };
    Some(format!("run `tagwire approve {scope} --image {}`", shell_word(&image.to)))
}

fn to_json(group: &Group) -> Value {
    let Entry { time, images, reason, message, .. } = &*group.first;
    json!({
        "topic": group.topic,
        "time": time,
        "count": group.count,
        "objects": group.objects,
        "images": images,
        "reason": reason,
        "message": message,
        "remedy": remedy(group),
    })
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::{
        super::batch::{Batch, tests::entry},
        *,
    };

    #[test]
    fn a_flood_is_cut_to_a_few_messages_that_keep_the_failure_and_count_the_rest() {
        let (mut batch, now) = (Batch::default(), Instant::now());
        for number in 0..400 {
            batch.add(
                &entry(Topic::Updated, &format!("team-{number}/web"), &format!("web:{number}")),
                now,
            );
        }
        batch.add(&entry(Topic::Failed, "shop/web", "web:2"), now);
        let (groups, omitted) = batch.take(now);
        let bodies = bodies(Format::Discord, None, &groups, omitted);
        let texts: Vec<_> =
            bodies.iter().map(|(body, _)| body["content"].as_str().unwrap()).collect();

        assert_eq!(texts.len(), MAX_MESSAGES);
        assert!(texts.iter().all(|text| text.len() <= 2000));
        assert!(texts[0].contains("Failed: Deployment shop/web"));
        let left_out = 400 - texts.concat().matches("Updated: ").count();
        assert!(texts[4].contains(&format!("\n{left_out} more are left out")), "{}", texts[4]);
    }
}
