//! The generated bindings, and the bridge from their exports to a [`Reactor`].

use std::{marker::PhantomData, sync::OnceLock};

pub(crate) use generated::tagwire::plugin as host;

use crate::{Error, Health, Inputs, Object, Plan, Reactor, Result, Triggers, Verdict};
use generated::exports::tagwire::plugin::{
    gate, health,
    reactor::{self, Failure},
};

#[allow(missing_docs, unsafe_code, clippy::pedantic, reason = "generated code")]
pub mod generated {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "judging-plugin",
        pub_export_macro: true,
        export_macro_name: "export_plugin",
    });
}

#[doc(hidden)]
pub struct Exported<R>(PhantomData<R>);

impl<R: Reactor> reactor::Guest for Exported<R> {
    fn describe() -> Result<String, String> {
        report_panics();
        let description = configured::<R>().and_then(|reactor| reactor.describe());
        description.map(|description| to_json(&description)).map_err(|error| error.to_string())
    }

    fn index(object: String) -> Result<(), Failure> {
        report_panics();
        let object = parsed_lazily(object)?;
        let result = configured::<R>()?.index(object, &mut Triggers(()));
        Ok(object.check_readable().and(result)?)
    }

    fn react(object: String) -> Result<(), Failure> {
        report_panics();
        let object = parsed_lazily(object)?;
        let result = configured::<R>()?.react(object, &Inputs(()), &mut Plan(()));
        Ok(object.check_readable().and(result)?)
    }
}

impl<R: Reactor> gate::Guest for Exported<R> {
    fn gate(object: String, proposal: String) -> Result<gate::Verdict, Failure> {
        report_panics();
        let proposal = serde_json::from_str(&proposal).map_err(Error::from)?;
        let object = parsed(&object)?;
        Ok(match configured::<R>()?.gate(object, &proposal, &Inputs(()), &mut Plan(()))? {
            Verdict::Allow => gate::Verdict::Allow,
            Verdict::Wait(reason) => gate::Verdict::Wait(reason),
        })
    }
}

impl<R: Reactor> health::Guest for Exported<R> {
    fn health(object: String, update: String) -> Result<health::Verdict, Failure> {
        report_panics();
        let update = serde_json::from_str(&update).map_err(Error::from)?;
        let object = parsed(&object)?;
        Ok(match configured::<R>()?.health(object, &update, &Inputs(()), &mut Plan(()))? {
            Health::Progressing(reason) => health::Verdict::Progressing(reason),
            Health::Healthy(reason) => health::Verdict::Healthy(reason),
            Health::Failed(reason) => health::Verdict::Failed(reason),
            Health::NoEvidence(reason) => health::Verdict::NoEvidence(reason),
        })
    }
}

/// A component cannot unwind or walk its stack, so the place of the panic is all the trace there is.
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let summary = format!("it panicked{place}: {}", panic.payload_as_str().unwrap_or_default());
        host::context::crash(&summary, &summary);
    }));
}

/// The instance ends with the call, so freeing the object node by node would be wasted work.
fn parsed(json: &str) -> Result<&'static Object> {
    Ok(Box::leak(Box::new(Object::parse(json)?)))
}

/// An instance sees one object, though `index` and `react` may both be given it.
fn parsed_lazily(json: String) -> Result<&'static Object> {
    static OBJECT: OnceLock<Object> = OnceLock::new();
    if let Some(object) = OBJECT.get() {
        return Ok(object);
    }
    let object = Object::parse_lazily(json)?;
    Ok(OBJECT.get_or_init(|| object))
}

fn configured<R: Reactor>() -> Result<R> {
    let invalid = |error| Error::permanent(format!("invalid settings: {error}"));
    // Parse into a `Value` first, so that an error gives no line and column in JSON that the
    // operator never saw.
    match serde_json::from_str(&host::context::settings()).map_err(invalid)? {
        serde_json::Value::Null => Ok(R::default()),
        serde_json::Value::Object(settings) if settings.is_empty() => Ok(R::default()),
        settings => serde_json::from_value(settings).map_err(invalid),
    }
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the SDK's types have only string keys")
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.is_permanent() {
            Self::Permanent(error.to_string())
        } else {
            Self::Retryable(error.to_string())
        }
    }
}
