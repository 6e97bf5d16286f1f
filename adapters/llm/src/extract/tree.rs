//! Exact comparison of values, for a reply that repeats a key or an answer.
//!
//! `serde_json::Value` will not do: it drops repeated keys and rounds long integers.

use alloc::borrow::Cow;
use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use super::error::{ExtractError, PATH_CHARS, abridge};
use super::lex::{Bracket, Lexer, Token};

pub(super) struct Tree<'a> {
    json: &'a str,
    root: Option<Node<'a>>,
    /// The members whose key came before, each with its leading comma.
    repeats: Vec<Range<usize>>,
    /// The path to the first key that has two values, innermost step first.
    conflict: Vec<String>,
}

#[derive(PartialEq)]
enum Node<'a> {
    /// An integer or a literal, which has one spelling.
    Exact(&'a str),
    Float(f64),
    Text(Cow<'a, str>),
    Array(Vec<Node<'a>>),
    Object(BTreeMap<Cow<'a, str>, Node<'a>>),
}

impl<'a> Tree<'a> {
    /// Reads a whole value that `rewrite` produced, so its syntax and depth are known to be good.
    pub(super) fn new(json: &'a str) -> Self {
        let mut tree = Self { json, root: None, repeats: Vec::new(), conflict: Vec::new() };
        tree.root = tree.node(&mut Lexer::new(json, 0));
        tree.repeats.sort_unstable_by_key(|member| member.start);
        tree
    }

    pub(super) fn same_value(&self, other: &Self) -> bool {
        self.root == other.root
    }

    pub(super) fn conflict(&self) -> Option<ExtractError> {
        let path: String = self.conflict.iter().rev().map(String::as_str).collect();
        (!path.is_empty()).then(|| ExtractError::DuplicateKey {
            path: abridge(path.strip_prefix('.').unwrap_or(&path), PATH_CHARS),
        })
    }

    /// The text with only the first member for each key.
    pub(super) fn without_repeats(&self) -> String {
        let mut kept = String::with_capacity(self.json.len());
        let mut at = 0;
        for member in &self.repeats {
            // A repeat inside a repeat is gone already.
            if member.start >= at {
                kept.push_str(&self.json[at..member.start]);
                at = member.end;
            }
        }
        kept + &self.json[at..]
    }

    /// The next value, or `None` at a closing bracket.
    fn node(&mut self, lexer: &mut Lexer<'a>) -> Option<Node<'a>> {
        loop {
            return Some(match lexer.next() {
                Token::Comma | Token::Colon => continue,
                Token::Close(_) | Token::Junk | Token::UnclosedText | Token::End => return None,
                Token::Open(Bracket::Array) => self.array(lexer),
                Token::Open(Bracket::Object) => self.object(lexer),
                Token::Text { source, plain: true } => {
                    Node::Text(source[1..source.len() - 1].into())
                }
                Token::Text { source, .. } => match serde_json::from_str::<String>(source) {
                    Ok(text) => Node::Text(text.into()),
                    // Half a surrogate pair is no text.
                    Err(_) => Node::Exact(source),
                },
                Token::Word(word) => match word.contains(['.', 'e', 'E']).then(|| word.parse()) {
                    Some(Ok(float)) => Node::Float(float),
                    _ => Node::Exact(word),
                },
            });
        }
    }

    /// The next value, noting `step` if the first conflict lies inside it.
    fn child(&mut self, lexer: &mut Lexer<'a>, step: impl Fn() -> String) -> Option<Node<'a>> {
        let was_clean = self.conflict.is_empty();
        let node = self.node(lexer);
        if was_clean && !self.conflict.is_empty() {
            self.conflict.push(step());
        }
        node
    }

    fn array(&mut self, lexer: &mut Lexer<'a>) -> Node<'a> {
        let mut elements = Vec::new();
        while let Some(element) = self.child(lexer, || format!("[{}]", elements.len())) {
            elements.push(element);
        }
        Node::Array(elements)
    }

    fn object(&mut self, lexer: &mut Lexer<'a>) -> Node<'a> {
        let mut members = BTreeMap::new();
        loop {
            let start = lexer.end;
            let key = match self.node(lexer) {
                Some(Node::Text(key)) => key,
                Some(Node::Exact(key)) => key.into(),
                _ => return Node::Object(members),
            };
            let Some(value) = self.child(lexer, || format!(".{key}")) else {
                return Node::Object(members);
            };
            match members.entry(key) {
                Entry::Vacant(entry) => {
                    entry.insert(value);
                }
                Entry::Occupied(first) => {
                    self.repeats.push(start..lexer.end);
                    if self.conflict.is_empty() && *first.get() != value {
                        self.conflict.push(format!(".{}", first.key()));
                    }
                }
            }
        }
    }
}
