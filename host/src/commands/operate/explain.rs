//! `tagwire explain`.

mod text;

use std::process::ExitCode;

use anyhow::bail;
use serde_json::{Value, json};
use tagwire_core::{
    ApiError,
    directive::Target,
    history::History,
    inquiry::{InquirySpec, ObjectStatus},
    object::{Key, Object},
};

use super::{
    followers::{fallback_notice, without_a_controller},
    inquire::{AnswerTimeout, Inquirer},
    targets::{fetch, resolve},
};
use crate::{
    bundled,
    flags::{cluster::ClusterArgs, values},
    output::{Format, say, say_json, warn},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The object, as KIND/NAME or as KIND NAME
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,

    /// Its namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = values::namespace)]
    namespace: Option<String>,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    timeout: AnswerTimeout,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// All that is known about one object.
pub(super) struct Explanation {
    key: Key,
    /// What each plugin that handles its kind has to say.
    statuses: Vec<ObjectStatus>,
    history: History,
    /// Why that does not come from the controller, if it does not.
    controller_error: Option<anyhow::Error>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let api = args.cluster.connect().await?;
    let namespace = args.namespace.as_deref().unwrap_or(api.default_namespace());
    let Ok([(resource, key)]) = <[_; 1]>::try_from(resolve(&api, namespace, &args.object).await?)
    else {
        bail!("name one object");
    };
    let inquirer = Inquirer { api: &api, namespace: &key.namespace, wait: args.timeout.wait };
    let explanation = Explanation::of(&fetch(&api, &resource, &key).await?, inquirer).await?;
    warn(&Vec::from_iter(explanation.controller_error.as_ref().map(fallback_notice)));
    match args.output {
        Format::Json => say_json(&explanation.to_json())?,
        Format::Text => say(&text::of(&explanation))?,
    }
    Ok(explanation.controller_error.map_or(ExitCode::SUCCESS, |_| ExitCode::FAILURE))
}

impl Explanation {
    pub(super) async fn of(object: &Object, inquirer: Inquirer<'_>) -> anyhow::Result<Self> {
        let (key, history) = (object.key().clone(), History::of(&object.outline()?));
        let question = InquirySpec { target: Some(Target::of(&key)), ..InquirySpec::default() };
        let answers = match inquirer.ask(question).await {
            Ok(answers) => answers,
            Err(error) => {
                let statuses = without_a_controller(object, bundled::plugins().await?);
                let statuses = statuses.into_iter().collect();
                return Ok(Self { key, statuses, history, controller_error: Some(error) });
            }
        };
        if answers.values().any(|answer| !answer.withheld.is_empty()) {
            let cause =
                format!("you may not list the Events of {key}, and this would tell the same");
            return Err(ApiError::refused(403, &cause).into());
        }
        let mut statuses: Vec<_> = answers.into_values().flat_map(|own| own.objects).collect();
        // A shard that does not have the object answers "not followed", so prefer any other answer.
        statuses.sort_by_key(|status| (status.plugin.clone(), status.state == "not followed"));
        statuses.dedup_by_key(|status| status.plugin.clone());
        Ok(Self { key, statuses, history, controller_error: None })
    }

    pub(super) fn to_json(&self) -> Value {
        json!({
            "object": self.key,
            "plugins": self.statuses,
            "earlierImages": self.history.values().collect::<Vec<_>>(),
            "history": self.history.summaries(),
            "controllerError": self.controller_error.as_ref().map(|error| format!("{error:#}")),
        })
    }
}
