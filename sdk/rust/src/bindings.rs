//! The generated bindings, and the bridge from their exports to a [`Reactor`].

use std::{cell::Cell, marker::PhantomData};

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

thread_local! {
    static LAST_OBJECT: Cell<Option<(String, Object)>> = const { Cell::new(None) };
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
        let index = |object: &_| configured::<R>()?.index(object, &mut Triggers(()));
        Ok(with_object(object, Object::parse_lazily, index)?)
    }

    fn react(object: String) -> Result<(), Failure> {
        report_panics();
        let react = |object: &_| configured::<R>()?.react(object, &Inputs(()), &mut Plan(()));
        Ok(with_object(object, Object::parse_lazily, react)?)
    }
}

impl<R: Reactor> gate::Guest for Exported<R> {
    fn gate(object: String, proposal: String) -> Result<gate::Verdict, Failure> {
        report_panics();
        let proposal = serde_json::from_str(&proposal).map_err(Error::from)?;
        let gate =
            |object: &_| configured::<R>()?.gate(object, &proposal, &Inputs(()), &mut Plan(()));
        Ok(match with_object(object, Object::parse, gate)? {
            Verdict::Allow => gate::Verdict::Allow,
            Verdict::Wait(reason) => gate::Verdict::Wait(reason),
        })
    }
}

impl<R: Reactor> health::Guest for Exported<R> {
    fn health(object: String, update: String) -> Result<health::Verdict, Failure> {
        report_panics();
        let update = serde_json::from_str(&update).map_err(Error::from)?;
        let health =
            |object: &_| configured::<R>()?.health(object, &update, &Inputs(()), &mut Plan(()));
        Ok(match with_object(object, Object::parse, health)? {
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

/// The object stays until the next call. So a fresh instance never spends time on freeing it, and a
/// reused one does not parse it again.
fn with_object<T>(
    json: String,
    parse: fn(&str) -> Result<Object>,
    call: impl FnOnce(&Object) -> Result<T>,
) -> Result<T> {
    let object = match LAST_OBJECT.take() {
        Some((last, object)) if is_same(&last, &json) => object,
        _ => parse(&json)?,
    };
    let result = call(&object);
    object.check_readable()?;
    LAST_OBJECT.set(Some((json, object)));
    result
}

/// WASI's `memcmp` takes a byte at a time, which would cost a third of what parsing does.
fn is_same(one: &str, other: &str) -> bool {
    let [(one, one_rest), (other, other_rest)] =
        [one, other].map(|own| own.as_bytes().as_chunks::<8>());
    one.iter().eq(other) && one_rest == other_rest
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
