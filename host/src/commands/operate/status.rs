//! `tagwire status`.

use std::{cmp::Reverse, collections::BTreeMap, process::ExitCode};

use serde_json::json;
use tagwire_core::{
    directive::{Action, Directive},
    health::Health,
    inquiry::{Answer, HealthStatus, InputStatus, InquirySpec, ObjectStatus, PluginStatus},
    selector::Selector,
};

use super::{
    describe, directives_for,
    followers::{Followers, fallback_notice, is_about_a_missing_namespace},
    inquire::{AnswerTimeout, Answers, Inquirer, remarks},
    targets::Place,
};
use crate::output::{
    Format, say, say_json,
    table::{age, table},
    warn,
};

/// The length of a shortened digest: `sha256:` and twelve digits.
const SHORT_DIGEST: usize = 19;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only the objects with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    timeout: AnswerTimeout,

    #[command(flatten)]
    place: Place,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (api, namespace) = args.place.connect().await?;
    let inquirer = Inquirer { api: &api, namespace: &namespace, wait: args.timeout.wait };
    let selector = args.selector.unwrap_or_default();
    let question = InquirySpec { selector: selector.clone(), ..InquirySpec::default() };
    let (answers, mut recorded) = match inquirer.list(question, false).await {
        Ok(answers) => (answers, Followers::default()),
        Err(error) if is_about_a_missing_namespace(&error) => return Err(error),
        Err(error) => {
            warn(&[fallback_notice(&error)]);
            (Answers::new(), Followers::search(inquirer, &selector, &error).await?)
        }
    };
    recorded.objects.retain(|status| status.health.is_some());
    // Directives are listed too, or a hold that has delayed no update yet would not show. The user
    // may not be allowed to list them.
    let directives = directives_for(&api, &namespace).await.unwrap_or_default();
    let directive_rows = directives.iter().filter_map(|directive| directive_row(directive));

    if args.output == Format::Json {
        let directive_rows: Vec<_> = directive_rows
            .map(
                |[action, scope, by, until, reason]| json!({"action": action, "for": scope, "createdBy": by, "until": until, "reason": reason}),
            )
            .collect();
        let error = &recorded.controller_error;
        say_json(
            &json!({"hosts": answers, "directives": directive_rows, "controllerError": error}),
        )?;
    } else {
        let mut sections: Vec<_> = answers.values().flat_map(sections).collect();
        sections.push(waiting(&recorded.objects));
        sections.push(table(["DIRECTIVE", "FOR", "BY", "UNTIL", "REASON"], directive_rows));
        sections.push([remarks(&answers), recorded.remarks].concat().join("\n"));
        sections.retain(|section| !section.is_empty());
        if sections.is_empty() {
            sections
                .push("No update is marked as failed, and there are no holds or blocks.".into());
        }
        say(&sections.join("\n\n"))?;
    }
    Ok(recorded.controller_error.map_or(ExitCode::SUCCESS, |_| ExitCode::FAILURE))
}

fn directive_row(directive: &Directive) -> Option<[String; 5]> {
    let spec = directive.spec.as_ref().ok().filter(|spec| {
        spec.action != Action::Approve && !spec.has_expired(jiff::Timestamp::now())
    })?;
    Some([
        format!("{:?}", spec.action),
        describe(&directive.key.namespace, spec),
        spec.created_by.clone(),
        spec.until.map(|until| until.to_string()).unwrap_or_default(),
        spec.reason.clone(),
    ])
}

fn sections(answer: &Answer) -> [String; 5] {
    let plugin = |plugin: &PluginStatus| {
        let PluginStatus { name, version, digest, state, last_error, .. } = plugin;
        let when = plugin
            .last_error_version
            .as_ref()
            .map(|version| format!("{} ago, in {version}: ", age(plugin.last_error_time)));
        [
            name.clone(),
            version.clone(),
            digest.chars().take(SHORT_DIGEST).collect(),
            state.clone(),
            when.unwrap_or_default() + last_error.as_deref().unwrap_or_default(),
        ]
    };
    let tag = |InputStatus { input, value, since, followers }: &InputStatus| {
        [
            input.clone(),
            followers.to_string(),
            age(*since),
            value.clone().unwrap_or_else(|| "(you may not read it)".into()),
        ]
    };
    let shard = [("in", answer.namespaces.join(", ")), ("for", answer.selector.clone())];
    let shard = shard
        .iter()
        .filter(|(_, which)| !which.is_empty())
        .map(|(word, which)| format!(" {word} {which}"));
    let omitted = (answer.omitted > 0)
        .then(|| format!("{} more rows are left out; narrow it with -n or -l.", answer.omitted));
    [
        shard.fold(format!("tagwire {}", answer.version), |all, part| all + &part),
        table(["PLUGIN", "VERSION", "DIGEST", "STATE", "NOTE"], answer.plugins.iter().map(plugin)),
        table(["TAG", "FOLLOWERS", "AGE", "RESOLVES TO"], answer.tags.iter().map(tag)),
        omitted.unwrap_or_default(),
        waiting(&answer.objects),
    ]
}

/// One row for all objects that have the same state and cause.
fn waiting(objects: &[ObjectStatus]) -> String {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for status in objects {
        // The reason of a failure names a pod, so failures are grouped by their images.
        let failed = failure(status).map(|own| &own.images);
        // An older controller sends only the whole message.
        let cause = status
            .reasons
            .last()
            .map(|own| if own.cause.is_empty() { &own.message } else { &own.cause });
        groups.entry((&status.plugin, &status.state, failed, cause)).or_default().push(status);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, members)| (Reverse(members.len()), &members[0].object));

    let rows = groups.into_iter().map(|((plugin, state, _, cause), members)| {
        let (first, others) = (members[0], members.len() - 1);
        let message = |own: &ObjectStatus| own.reasons.last().map(|own| own.message.clone());
        // A remedy that names each object is left out.
        let is_shared = members.iter().all(|own| message(own) == message(first));
        let failed = failure(first).map(|own| format!("its update has failed: {}", own.reason));
        let why = failed.into_iter().chain(if is_shared { message(first) } else { cause.cloned() });
        let since =
            members.iter().filter_map(|own| own.since.or_else(|| Some(failure(own)?.updated)));
        let more = if others == 0 { String::new() } else { format!(" and {others} more") };
        let why = why.collect::<Vec<_>>().join("; ");
        [format!("{}{more}", first.object), plugin.clone(), state.clone(), age(since.min()), why]
    });
    table(["WAITING", "PLUGIN", "STATE", "FOR", "WHY"], rows)
}

fn failure(status: &ObjectStatus) -> Option<&HealthStatus> {
    status.health.as_ref().filter(|own| own.state == Health::Failed)
}
