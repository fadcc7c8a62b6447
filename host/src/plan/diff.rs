//! From the state that a plan wants to the operations that bring it about.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
};

use json_patch::{
    AddOperation, PatchOperation, RemoveOperation, ReplaceOperation,
    jsonptr::{Pointer, Token},
};
use serde_json::{Value, json};

use super::{Edit, ImageUse, Note, Options, Request, Step, Want};
use crate::object::Object;

/// What is left of a plan once it is compared with the object.
#[derive(Debug, Default)]
pub struct Diff {
    /// What to do, in order.
    pub operations: Vec<Operation>,
    /// Every field that the plan has a wish for, whether or not it differs.
    pub claims: Vec<Claim>,
    /// The images that the operations bring into use.
    pub uses: Vec<ImageUse>,
    /// The images that the plan asks to have pulled.
    pub pulls: Vec<ImageUse>,
}

/// One thing for the host to do.
#[derive(Debug)]
pub enum Operation {
    /// A patch of the object.
    Write(Write, Options),
    /// Any other request.
    Request(Request, Options),
    /// An Event.
    Event(Note),
}

/// One patch of the object, without its guard.
#[derive(Debug)]
pub struct Write {
    /// Where it is sent.
    pub part: Part,
    /// What it changes.
    pub patch: Vec<PatchOperation>,
    /// The images among those changes.
    pub images: Vec<ImageChange>,
}

/// The API server takes an object's status and the rest of it at different URLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The object itself.
    Main,
    /// Its `status` subresource.
    Status,
}

/// An image that a write replaces.
#[derive(Debug)]
pub struct ImageChange {
    /// The name beside the field, which for a container is its own; else the field's path.
    pub place: String,
    /// The new image.
    pub image: String,
    /// The plugin's reason.
    pub because: String,
}

/// A plugin's wish for one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The field.
    pub path: Box<str>,
    /// A hash of the wanted value.
    pub value: u64,
}

impl Diff {
    /// Compares `steps` with `object`. The error names an edit that does not fit the object.
    pub fn new(steps: Vec<Step>, object: &Object) -> Result<Self, String> {
        let mut diff = Self::default();
        if steps.is_empty() {
            return Ok(diff);
        }
        let mut document: Value = serde_json::from_str(object.json())
            .map_err(|error| format!("the object cannot be read: {error}"))?;

        let mut new_images = Vec::new();
        for step in steps {
            match step {
                Step::Event(note) => diff.operations.push(Operation::Event(note)),
                Step::Pull(image) => diff.pulls.push(*image),
                Step::Request(request, options) => {
                    diff.uses.extend(options.uses.iter().cloned());
                    diff.operations.push(Operation::Request(request, options));
                }
                Step::Edit(edit, options) => {
                    let unfit =
                        |fault: &dyn fmt::Display| format!("{} cannot be set: {fault}", edit.path);
                    diff.claim(&edit);
                    if let Some(operation) =
                        operation(&edit, &document).map_err(|fault| unfit(&fault))?
                    {
                        json_patch::patch(&mut document, std::slice::from_ref(&operation))
                            .map_err(|error| unfit(&error))?;
                        match &edit.want {
                            Want::Image(image) if options.uses.is_empty() => {
                                new_images.push((edit.path.clone(), image.clone()));
                            }
                            _ => diff.uses.extend(options.uses.iter().cloned()),
                        }
                        let part = Part::of(&edit.path, object);
                        let image = ImageChange::of(&edit, &options, &document);
                        diff.write(
                            Write { part, patch: vec![operation], images: Vec::from_iter(image) },
                            options,
                        );
                    }
                }
            }
        }
        // Last, since the same plan may move the pod or give it a pull secret.
        diff.uses
            .extend(new_images.iter().map(|(path, image)| ImageUse::at(path, image, &document)));
        Ok(diff)
    }

    /// Whether anything but Events is left.
    pub fn changes_anything(&self) -> bool {
        self.operations.iter().any(|operation| operation.options().is_some())
    }

    fn claim(&mut self, edit: &Edit) {
        let mut hasher = DefaultHasher::new();
        edit.want.to_value().hash(&mut hasher);
        self.claims.retain(|claim| *claim.path != *edit.path.as_str());
        self.claims.push(Claim { path: edit.path.as_str().into(), value: hasher.finish() });
    }

    /// Joins the last write, unless a request or a write of the other part has come since.
    fn write(&mut self, write: Write, options: Options) {
        match self.operations.iter_mut().rfind(|operation| operation.options().is_some()) {
            Some(Operation::Write(open, open_options)) if open.part == write.part => {
                open.patch.extend(write.patch);
                open.images.extend(write.images);
                if open_options.are_plain() {
                    *open_options = options;
                }
            }
            _ => self.operations.push(Operation::Write(write, options)),
        }
    }
}

/// The patch operation that gives `document` what `edit` wants, unless it has that already.
fn operation(edit: &Edit, document: &Value) -> Result<Option<PatchOperation>, &'static str> {
    let (parent_path, _) = edit.path.split_back().ok_or("it is the whole object")?;
    let parent = document.pointer(parent_path.as_str());
    let current = document.pointer(edit.path.as_str()).unwrap_or(&Value::Null);
    let value = edit.want.to_value();

    if matches!(edit.want, Want::Image(_)) {
        if !parent.is_some_and(Value::is_object) {
            return Err("there is no object to hold the image");
        }
        if !current.is_string() && !current.is_null() {
            return Err("the field is not a string");
        }
    }
    if *current == value {
        return Ok(None);
    }
    let path = edit.path.clone();
    Ok(Some(match parent {
        _ if value.is_null() => PatchOperation::Remove(RemoveOperation { path }),
        Some(Value::Array(_)) => PatchOperation::Replace(ReplaceOperation { path, value }),
        _ => add(&edit.path, value, document)?,
    }))
}

/// Adds `value` below its nearest ancestor that exists, wrapped in the ones that do not.
fn add(path: &Pointer, value: Value, document: &Value) -> Result<PatchOperation, &'static str> {
    let (mut path, mut value) = (path, value);
    while let Some((parent, key)) = path.split_back() {
        match document.pointer(parent.as_str()) {
            Some(Value::Object(_)) => {
                return Ok(PatchOperation::Add(AddOperation { path: path.to_buf(), value }));
            }
            None | Some(Value::Null) => (path, value) = (parent, json!({key.decoded(): value})),
            Some(Value::Array(_)) => return Err("a list on the way has no such item"),
            Some(_) => break,
        }
    }
    Err("a field on the way is not an object")
}

impl Want {
    /// The API server does not tell a null field from a missing one, so neither does this.
    fn to_value(&self) -> Value {
        match self {
            Self::Image(image) => image.as_str().into(),
            Self::Value(value) => value.clone(),
            Self::Nothing => Value::Null,
        }
    }
}

impl Part {
    fn of(path: &Pointer, object: &Object) -> Self {
        let in_status = path.first() == Some(Token::new("status"));
        if in_status && object.resource().has_status { Self::Status } else { Self::Main }
    }
}

impl ImageChange {
    fn of(edit: &Edit, options: &Options, document: &Value) -> Option<Self> {
        let Want::Image(image) = &edit.want else { return None };
        let name = document.pointer(edit.path.parent()?.as_str())?["name"].as_str();
        Some(Self {
            place: name.filter(|name| !name.is_empty()).unwrap_or(edit.path.as_str()).to_owned(),
            image: image.clone(),
            because: options.because.clone(),
        })
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe_image = |change: &ImageChange| match change.because.as_str() {
            "" => format!("{} to {}", change.place, change.image),
            because => format!("{} to {} ({because})", change.place, change.image),
        };
        let changes: Vec<_> = if self.images.is_empty() {
            self.patch.iter().map(|operation| operation.path().to_string()).collect()
        } else {
            self.images.iter().map(describe_image).collect()
        };
        f.write_str(&changes.join(", "))
    }
}

impl Operation {
    /// The options of its step, unless it is an Event.
    pub fn options(&self) -> Option<&Options> {
        match self {
            Self::Write(_, options) | Self::Request(_, options) => Some(options),
            Self::Event(_) => None,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(write, _) => write!(f, "set {write}"),
            Self::Request(request, _) => request.fmt(f),
            Self::Event(note) => {
                write!(f, "emit the Event {}: {}", note.reason.as_str(), note.message)
            }
        }
    }
}

#[cfg(test)]
mod tests;
