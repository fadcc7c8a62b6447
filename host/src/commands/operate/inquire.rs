//! Queries the running controller, through an Inquiry object on the API server.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, bail};
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use kube::core::params::DeleteParams;
use tagwire_core::{
    ApiError,
    inquiry::{
        self, Answer, ClusterInquiry, ClusterInquirySpec, Inquiry, InquirySpec, InquiryStatus,
        ListRequest,
    },
    object::Resource,
};
use tagwire_k8s::{Api, Typed};
use tokio::time::{Instant, sleep};

use super::explain_missing_crds;
use crate::{flags::values, output::warn};

/// Long enough for a standby to take over, or for a controller to notice newly installed CRDs.
const TIMEOUT: Duration = Duration::from_secs(25);

/// A running controller has answered or accepted an inquiry well before this.
const USUAL_WAIT: Duration = Duration::from_millis(1250);

/// How long to wait for other shards after one has answered. There is no way to know how many
/// shards there are.
const OTHER_SHARDS_WAIT: Duration = Duration::from_secs(1);
const READ_INTERVAL: Duration = Duration::from_millis(50);

/// The answers, by the name of the shard.
pub(super) type Answers = BTreeMap<String, Answer>;

/// For the commands that have something to show even if no controller answers.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct AnswerTimeout {
    /// How long to wait for a sign that a controller is running
    #[arg(long = "answer-timeout", env = "TAGWIRE_ANSWER_TIMEOUT", value_name = "DURATION", default_value = "1250ms", value_parser = values::period)]
    pub wait: Duration,
}

/// Puts questions about one namespace, or about all if that is empty.
#[derive(Clone, Copy)]
pub(in crate::commands) struct Inquirer<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
    /// How long to wait for a sign that a controller is running.
    pub wait: Duration,
}

impl<'a> Inquirer<'a> {
    /// For a command that can do nothing without an answer.
    pub(super) fn patient(api: &'a Api, namespace: &'a str) -> Self {
        Self { api, namespace, wait: TIMEOUT }
    }

    /// For a command that is urgent, and needs no controller.
    pub(in crate::commands) fn hurried(api: &'a Api, namespace: &'a str) -> Self {
        Self { api, namespace, wait: Duration::from_secs(3) }
    }

    pub(in crate::commands) async fn ask(self, question: InquirySpec) -> anyhow::Result<Answers> {
        self.ask_shards(question, &Answers::new()).await
    }

    /// Asks for page after page, and returns the answers with all of their `objects`. With `all`,
    /// those that are up to date are among them.
    pub(super) async fn list(self, question: InquirySpec, all: bool) -> anyhow::Result<Answers> {
        let (mut answers, mut after) = (Answers::new(), None);
        loop {
            let list = Some(ListRequest { all, after: after.take() });
            let pages = self.ask_shards(InquirySpec { list, ..question.clone() }, &answers).await?;
            // The next page begins where the shortest of these ends.
            after = pages.values().filter_map(|own| own.page.as_ref()?.last.clone()).min();
            for (shard, mut answer) in pages {
                let mut objects = match answer.page.take() {
                    Some(page) => page.read().context("the controller's answer cannot be read")?,
                    None if all => {
                        bail!("the controller is too old to list its objects; upgrade it")
                    }
                    None => Vec::new(),
                };
                objects.retain(|own| after.as_ref().is_none_or(|last| own.object <= *last));
                answers.entry(shard).or_insert(answer).objects.extend(objects);
            }
            if after.is_none() {
                return Ok(answers);
            }
        }
    }

    /// `known` has the shards that must answer, if an earlier inquiry has shown which there are.
    async fn ask_shards(self, question: InquirySpec, known: &Answers) -> anyhow::Result<Answers> {
        let Self { api, namespace, .. } = self;
        let asker = who_am_i(api).await?;

        // Anyone who may get inquiries and knows the name can read the answer, so the name must be
        // unguessable.
        let (name, spec) = (secret()?, InquirySpec { asker, ..question });
        let created = match namespace {
            "" => api.typed("").create(&ClusterInquiry::new(&name, ClusterInquirySpec(spec))).await,
            _ => api.typed(namespace).create(&Inquiry::new(&name, spec)).await,
        };
        created.map_err(explain_missing_crds)?;

        // Both kinds have the same fields.
        let inquiries = api.typed_as(&Resource::guess(inquiry::kind(namespace)), namespace);
        let answers = self.collect(&inquiries, &name, known).await;
        // If this fails, the controller removes it later.
        _ = inquiries.delete(&name, &DeleteParams::default()).await;
        let answers = answers?;
        match answers.values().find_map(|answer| answer.refusal.as_ref()) {
            Some(refusal) => bail!("the controller cannot answer: {refusal}"),
            None => Ok(answers),
        }
    }

    async fn collect(
        self,
        inquiries: &Typed<'_, Inquiry>,
        name: &str,
        known: &Answers,
    ) -> anyhow::Result<Answers> {
        let (start, mut first_answer, mut has_warned) = (Instant::now(), None, false);
        loop {
            let inquiry = inquiries.get(name).await?;
            let inquiry = inquiry.context("the inquiry was deleted before it was answered")?;
            let InquiryStatus { answers, accepted } = inquiry.status.unwrap_or_default();
            let silent =
                accepted.keys().chain(known.keys()).find(|own| !answers.contains_key(*own));
            let is_a_shard = |own: &Answer| !own.selector.is_empty() || !own.namespaces.is_empty();

            match silent {
                Some(shard) if start.elapsed() > TIMEOUT.max(self.wait) => {
                    bail!("the controller {shard} is running, but has not answered in time")
                }
                None if !answers.is_empty() => {
                    let waited = first_answer.get_or_insert_with(Instant::now).elapsed();
                    let may_have_others = known.is_empty() && answers.values().any(is_a_shard);
                    if !may_have_others || waited >= OTHER_SHARDS_WAIT {
                        return Ok(answers);
                    }
                }
                None if start.elapsed() >= self.wait => bail!(
                    "no controller answered; none is running for these namespaces, or only one with --dry-run"
                ),
                None if self.wait >= TIMEOUT && start.elapsed() >= USUAL_WAIT && !has_warned => {
                    has_warned = true;
                    let wait = humantime::format_duration(self.wait);
                    warn(&[format!(
                        "No controller seems to be running. Waiting up to {wait} for one."
                    )]);
                }
                _ => {}
            }
            sleep(READ_INTERVAL).await;
        }
    }
}

/// The user, as the API server knows them.
pub(super) async fn who_am_i(api: &Api) -> Result<UserInfo, ApiError> {
    let review = api.typed("").review(&SelfSubjectReview::default()).await?;
    Ok(review.status.and_then(|status| status.user_info).unwrap_or_default())
}

/// 128 random bits, in hexadecimal.
pub(super) fn secret() -> anyhow::Result<String> {
    let mut secret = [0; 16];
    aws_lc_rs::rand::fill(&mut secret).ok().context("there is no source of randomness")?;
    Ok(tagwire_core::text::hex(&secret))
}

/// What a person should know about how complete `answers` are.
pub(super) fn remarks(answers: &Answers) -> Vec<String> {
    let withheld: std::collections::BTreeSet<_> =
        answers.values().flat_map(|own| &own.withheld).map(String::as_str).collect();
    let withheld = Vec::from_iter(withheld).join(", ");
    let remarks = [
        (answers.values().any(|own| own.is_starting))
            .then(|| "The controller is starting, so some objects may be missing.".to_owned()),
        (!withheld.is_empty())
            .then(|| format!("Not shown, since you may not list them and Events: {withheld}")),
    ];
    remarks.into_iter().flatten().collect()
}
