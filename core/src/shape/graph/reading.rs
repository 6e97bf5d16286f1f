//! Reading a plan's node, so that a misspelt field is an error and a remark is not.

use alloc::string::String;
use core::fmt;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::PlannedNode;

const FIELDS: &[&str] = &["name", "dependencies", "required", "instruction"];

/// What planners add to label or explain a node.
const REMARKS: &[&str] = &[
    "comment",
    "explanation",
    "id",
    "note",
    "notes",
    "rationale",
    "reason",
    "reasoning",
    "thought",
    "title",
    "why",
];

impl<'de> Deserialize<'de> for PlannedNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_struct("PlannedNode", FIELDS, Node)
    }
}

struct Node;

impl<'de> Visitor<'de> for Node {
    type Value = PlannedNode;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a node with a `name` and `dependencies`")
    }

    /// For formats that store no keys.
    fn visit_seq<A: SeqAccess<'de>>(self, fields: A) -> Result<PlannedNode, A::Error> {
        let fields = serde::de::value::SeqAccessDeserializer::new(fields);
        let (name, dependencies, required, instruction) = Deserialize::deserialize(fields)?;
        Ok(PlannedNode { name, dependencies, required, instruction })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<PlannedNode, A::Error> {
        let (mut name, mut dependencies, mut required, mut instruction) = Default::default();
        let mut description: Option<IgnoredAny> = None;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "name" => fill(&mut name, "name", &mut map)?,
                "dependencies" => fill(&mut dependencies, "dependencies", &mut map)?,
                "required" => fill(&mut required, "required", &mut map)?,
                "instruction" => fill(&mut instruction, "instruction", &mut map)?,
                "description" => fill(&mut description, "description", &mut map)?,
                key if REMARKS.contains(&key) => _ = map.next_value::<IgnoredAny>()?,
                key => return Err(Error::unknown_field(key, FIELDS)),
            }
        }
        // Beside an instruction it is a remark. Alone, it is the instruction misnamed.
        if description.is_some() && instruction.is_none() {
            return Err(Error::unknown_field("description", FIELDS));
        }
        Ok(PlannedNode {
            name: name.ok_or_else(|| Error::missing_field("name"))?,
            dependencies: dependencies.ok_or_else(|| Error::missing_field("dependencies"))?,
            required: required.unwrap_or(true),
            instruction: instruction.unwrap_or_default(),
        })
    }
}

fn fill<'de, T: Deserialize<'de>, A: MapAccess<'de>>(
    slot: &mut Option<T>,
    key: &'static str,
    map: &mut A,
) -> Result<(), A::Error> {
    slot.replace(map.next_value()?).map_or(Ok(()), |_| Err(Error::duplicate_field(key)))
}
