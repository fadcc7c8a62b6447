//! Fires the automatic image change triggers of OpenShift's DeploymentConfigs.

mod firing;
mod rollout;
mod trigger;

use serde::Deserialize;
use tagwire_sdk::{
    Description, Grant, Handles, Inputs, Kind, Object, Path, Plan, Reactor, Result, Starts,
    Triggers, report,
};

use crate::{firing::Target, trigger::Reading};

const DEPLOYMENT_CONFIG: Kind = Kind::new("apps.openshift.io/v1", "DeploymentConfig");

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DeploymentConfigs {
    /// Also ask for the rollout, which on OpenShift another controller does.
    regenerate: bool,
}

impl Reactor for DeploymentConfigs {
    fn describe(&self) -> Result<Description> {
        let mut handles = Handles::new(DEPLOYMENT_CONFIG);
        let mut grant = Grant::on(DEPLOYMENT_CONFIG).field(trigger::last_image_path("*"));
        if self.regenerate {
            handles = handles.with_status();
            grant =
                grant.field(Path::dotted(rollout::VERSION)).field(Path::dotted(rollout::DETAILS));
        }
        let description = Description::new("deployment-config", env!("CARGO_PKG_VERSION"));
        Ok(description.starts(Starts::UnlessOpenshift).handles(handles).needs(grant))
    }

    fn index(&self, config: &Object, triggers: &mut Triggers) -> Result<()> {
        let reading = Reading::of(config);
        for fault in &reading.faults {
            report::warning("InvalidTrigger", fault);
        }
        for trigger in &reading.triggers {
            triggers.stream_tag(&trigger.source);
        }
        if self.regenerate && rollout::is_owed(config) {
            triggers.itself();
        }
        Ok(())
    }

    fn react(&self, config: &Object, inputs: &Inputs, plan: &mut Plan) -> Result<()> {
        let triggers = Reading::of(config).triggers;
        // All are read before any is judged, so that each one that is missing gets reported.
        let targets: Vec<_> = triggers.iter().map(|trigger| Target::of(trigger, inputs)).collect();
        // One that has never had an image holds back all, or the first rollout would run a placeholder.
        let targets: Vec<_> = targets.into_iter().collect::<Option<_>>().unwrap_or_default();

        let firing = firing::fire(config, &targets, plan);
        if self.regenerate {
            rollout::request(config, firing, plan)?;
        }
        Ok(())
    }
}

tagwire_sdk::export!(DeploymentConfigs);
