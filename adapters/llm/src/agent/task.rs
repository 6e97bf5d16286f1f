//! An agent as a task.

use alloc::string::{String, ToString};

use fanlane::work::{Attempted, Rejection};
use fanlane::{Clock, Failure, FailureKind, Name, Runner, Task, Work};
use serde::de::DeserializeOwned;

use super::code::Code;
use super::conversation::Conversation;
use super::role::Member;
use super::{Agent, AgentError, Answer, turns};
use crate::sync::{Arc, Mutex};
use crate::task::reader::Reader;
use crate::{ModelError, Request, Schema};

impl<K: Code> Agent<K> {
    /// A task in which the agent works on `goal`, and answers with a `T` written as JSON. Say in a
    /// prompt what the JSON should look like, or give `goal` a [schema](Request::schema).
    ///
    /// The answer is read as that of [`llm_task`](crate::llm_task) is. If a
    /// [validator](Task::validate) rejects it, the model is told why and the conversation goes on.
    ///
    /// It is a [nested](Runner::nested) run on `runner`, of the kind `"agent"`. Its usage is that
    /// of all the turns and calls in its tree.
    pub fn task<T: DeserializeOwned>(
        &self,
        runner: &Runner<impl Clock>,
        name: impl Into<Name>,
        goal: impl Into<Request>,
    ) -> Task<impl Work<Output = Answer<T>, Error = AgentError>> {
        self.task_read_by(runner, name.into(), goal.into(), Reader::json())
    }

    /// Like [`task`](Self::task), and tells the model the schema of `T`.
    #[cfg(feature = "schemars")]
    pub fn structured_task<T: DeserializeOwned + schemars::JsonSchema>(
        &self,
        runner: &Runner<impl Clock>,
        name: impl Into<Name>,
        goal: impl Into<Request>,
    ) -> Task<impl Work<Output = Answer<T>, Error = AgentError>> {
        self.task(runner, name.into(), goal.into().schema(Schema::of::<T>()))
    }

    /// Like [`task`](Self::task), for an answer in plain text.
    pub fn text_task(
        &self,
        runner: &Runner<impl Clock>,
        name: impl Into<Name>,
        goal: impl Into<Request>,
    ) -> Task<impl Work<Output = Answer<String>, Error = AgentError>> {
        self.task_read_by(runner, name.into(), goal.into(), Reader::text())
    }

    fn task_read_by<C: Clock, T>(
        &self,
        runner: &Runner<C>,
        name: Name,
        goal: Request,
        reader: Reader<T>,
    ) -> Task<impl Work<Output = Answer<T>, Error = AgentError>> {
        let conversation = Mutex::new(Some(Conversation::new(&self.role, goal)));
        let job = Arc::new(Job { name: name.clone(), conversation, subagents: Mutex::new(0) });
        let body = move |inner, rejection| self.attempt(inner, job.clone(), rejection, reader);
        runner.revisable(name, body).kind("agent")
    }

    async fn attempt<C: Clock, T>(
        &self,
        runner: Runner<C>,
        job: Arc<Job>,
        rejection: Option<Rejection>,
        reader: Reader<T>,
    ) -> Attempted<Answer<T>, AgentError> {
        let conversation = job.conversation.lock().take();
        let mut conversation = conversation.expect("only an answer is followed by another attempt");
        let (role, code, subagents) = (&self.role, &self.code, &job.subagents);
        let member = Member { name: &job.name, role, code, slot: 0, parent: None, subagents };

        let result = match self.prepare(&mut conversation, rejection) {
            Ok(()) => turns::converse(&member, &runner, &mut conversation, reader).await,
            Err(failure) => Err(failure),
        };
        match result {
            Ok(value) => {
                let transcript = conversation.request.messages.clone();
                let answer = Answer { value, cut_short: conversation.cut_short, transcript };
                *job.conversation.lock() = Some(conversation);
                Ok(answer)
            }
            Err(failure) => Err(AgentError::attach(failure, conversation.request.messages)),
        }
    }

    /// Fails where no turn is worth paying for.
    fn prepare(
        &self,
        conversation: &mut Conversation,
        rejection: Option<Rejection>,
    ) -> Attempted<(), ModelError> {
        match rejection {
            Some(Rejection { reason, is_final: true, .. }) => {
                return Err(Failure::new(FailureKind::Invalid).with_reason(reason));
            }
            Some(Rejection { reason, .. }) => conversation.reject(&reason),
            None => {
                let refused = |flaw: String| Failure::new(FailureKind::Refused).with_reason(flaw);
                self.role.check_tools().map_err(refused)?;
                let checked = conversation.schema.as_ref().map_or(Ok(()), Schema::check_usable);
                checked.map_err(|error| refused(error.to_string()))?;
            }
        }
        Ok(())
    }
}

/// What lasts from an answer to its revision.
struct Job {
    name: Name,
    /// Absent while an attempt has it.
    conversation: Mutex<Option<Conversation>>,
    subagents: Mutex<u32>,
}
