//! An explanation as text. It reads from the rule down to the command that would move the object.

use tagwire_core::{
    history::ChangeSummary,
    inquiry::{Candidate, CheckResult, InputStatus, ObjectStatus, PlaceStatus, RuleSource},
    text::printable,
};

use super::{super::health, Explanation};
use crate::output::table::age;

pub(super) fn of(Explanation { key, statuses, history, controller_error }: &Explanation) -> String {
    let mut lines = vec![key.to_string()];
    match controller_error {
        _ if !statuses.is_empty() => {}
        Some(_) => lines.push("It has no history, and no annotation of a bundled plugin.".into()),
        None => lines.push("No running plugin handles this kind.".into()),
    }
    // If none follows it, each says what it would look for.
    let is_followed = statuses.iter().any(ObjectStatus::is_followed);
    let relevant = statuses.iter().filter(|own| !is_followed || own.state != "not followed");
    lines.extend(relevant.flat_map(describe));

    let (earlier, changes) = (history.values().collect::<Vec<_>>(), history.summaries());
    if !earlier.is_empty() {
        lines.extend([String::new(), "Earlier images, for `tagwire rollback`:".into()]);
        lines.extend(earlier.iter().map(|image| format!("  {image}")));
    }
    if !changes.is_empty() {
        lines.extend([String::new(), "Changes, newest first:".into()]);
        lines.extend(changes.iter().map(describe_change));
    }
    lines.iter().map(|line| printable(line, usize::MAX)).collect::<Vec<_>>().join("\n")
}

fn describe(status: &ObjectStatus) -> Vec<String> {
    let mut lines = vec![
        String::new(),
        format!("{}: {}{}", status.plugin, status.state, duration(status.since)),
    ];
    let mut add = |label: &str, text: &str| lines.push(format!("  {label:<9}{text}"));
    for PlaceStatus { name, rule, .. } in status.places.iter().filter(|own| !own.rule.is_empty()) {
        add("Rule", &format!("{name} follows {rule}"));
    }
    for RuleSource { key, value, origin } in &status.rules {
        add("From", &format!("{origin}, {key}: {value}"));
    }
    for policy in &status.policies {
        add("Policy", policy);
    }
    for PlaceStatus { name, image, since, .. } in &status.places {
        let image = if image.is_empty() { "no image yet" } else { image };
        add("Runs", &format!("{name} has {image}{}", duration(*since)));
    }
    for InputStatus { input, value, .. } in &status.triggers {
        add(
            "Follows",
            &format!("{input} -> {}", value.as_deref().unwrap_or("(you may not read it)")),
        );
    }
    for candidate in &status.candidates {
        add("Wants", &candidate.image);
        verdicts(candidate).for_each(|line| add("", &line));
    }
    let is_told = |image: &&String| status.candidates.iter().any(|own| own.image == **image);
    status.proposed.iter().filter(|image| !is_told(image)).for_each(|image| add("Wants", image));
    for reason in &status.reasons {
        if status.candidates.iter().all(|own| own.why.message != reason.message) {
            add("Because", &reason.message);
        }
    }
    if status.is_followed() && (status.health.is_some() || status.state != "unknown") {
        add("Health", &health::describe(status.health.as_ref()));
    }
    if let Some(unblock) = &status.unblock {
        add("Unblock", unblock);
    }
    lines
}

fn verdicts(candidate: &Candidate) -> impl Iterator<Item = String> {
    let stop = if candidate.is_refused { "refused" } else { "waits" };
    let kinds = [
        (CheckResult::Passed, "passed"),
        (CheckResult::Stopped, stop),
        (CheckResult::NotReached, "later"),
    ];
    kinds.into_iter().filter_map(|(result, word)| {
        let checks = candidate.checks.iter().filter(|own| own.result == result);
        let names = checks.map(|own| &*own.name).collect::<Vec<_>>().join(", ");
        let cause = (result == CheckResult::Stopped).then(|| format!(": {}", candidate.why.cause));
        (!names.is_empty()).then(|| format!("{word:<9}{names}{}", cause.unwrap_or_default()))
    })
}

fn duration(since: Option<jiff::Timestamp>) -> String {
    since.map(|since| format!(" for {}", age(Some(since)))).unwrap_or_default()
}

fn describe_change(change: &ChangeSummary<'_>) -> String {
    let ChangeSummary { place, from, to, time, actor, cause, signer, is_rollback, failure } =
        *change;
    let parts = [
        time.map(|time| format!("{time} ")),
        Some(format!("{place} {}", if is_rollback { "rolled back" } else { "changed" })),
        from.filter(|_| is_rollback || to.is_none()).map(|from| format!(" from {from}")),
        to.map(|to| format!(" to {to}")),
        (!actor.is_empty()).then(|| format!(" by {actor}")),
        (!cause.is_empty()).then(|| format!(" ({cause})")),
        (!signer.is_empty()).then(|| format!(", signed by {signer}")),
        (!failure.is_empty()).then(|| format!(", which failed: {failure}")),
    ];
    parts.into_iter().flatten().fold("  ".to_owned(), |line, part| line + &part)
}
