//! One turn as each protocol streams it: reasoning, the text "Grüß dich", and two tool calls.
//! Each uses 30 tokens in, 20 of them cached, and 9 out.

pub(crate) const MESSAGES: &str = r#"event: message_start
data: {"type":"message_start","message":{"id":"m1","model":"tiny-1","content":[],"stop_reason":null,"usage":{"input_tokens":10,"cache_read_input_tokens":20,"output_tokens":1}}}

event: content_block_start
data: {"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"","signature":""}}

event: content_block_delta
data: {"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Two cities."}}

event: content_block_delta
data: {"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"sealed"}}

event: ping
data: {"type":"ping"}

event: novel
data: {"type":"novel","index":"none","delta":[1]}

event: content_block_start
data: {"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}

event: content_block_delta
data: {"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"Grüß"}}

event: content_block_delta
data: {"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":" dich"}}

event: content_block_start
data: {"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"a","name":"weather","input":{}}}

event: content_block_delta
data: {"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"city\":"}}

event: content_block_delta
data: {"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"\"Graz\"}"}}

event: content_block_start
data: {"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"b","name":"clock","input":{}}}

event: content_block_stop
data: {"type":"content_block_stop","index":3}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":null,"output_tokens":9}}

event: message_stop
data: {"type":"message_stop"}

"#;

pub(crate) const CHAT: &str = r#": waiting

data: {"id":"","model":"","choices":[]}

data: {"id":"m1","model":"tiny-1","choices":[{"delta":{"role":"assistant","content":null,"reasoning_content":"Two "}}]}

data: {"choices":[{"delta":{"reasoning_content":"cities.","reasoning_details":[{"type":"reasoning.text","index":0,"text":"Two "}]}}]}

data: {"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","index":0,"text":"cities.","signature":"sealed"}]}}]}

data: {"choices":[{"delta":{"content":"Grüß"},"finish_reason":null}],"usage":null}

data: {"choices":[{"delta":{"content":" dich","tool_calls":null}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"weather","arguments":"{\"city\":"}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":1,"id":"b","function":{"name":"clock","arguments":""}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"\"Graz\"}"}}]}}]}

data: {"choices":[{"delta":{},"finish_reason":"tool_calls"}]}

data: {"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":9,"prompt_tokens_details":{"cached_tokens":20}}}

data: [DONE]

"#;

pub(crate) const RESPONSES: &str = r#"event: response.created
data: {"type":"response.created","response":{"id":"m1","status":"in_progress","output":[],"error":null}}

event: response.output_item.added
data: {"type":"response.output_item.added","item":{"type":"reasoning","encrypted_content":"sea"}}

event: response.reasoning_summary_text.delta
data: {"type":"response.reasoning_summary_text.delta","delta":"Two cities."}

event: response.output_item.done
data: {"type":"response.output_item.done","item":{"type":"reasoning","id":"r","summary":[],"encrypted_content":"sealed"}}

event: response.output_text.delta
data: {"type":"response.output_text.delta","delta":"Grüß"}

event: response.output_text.delta
data: {"type":"response.output_text.delta","delta":" dich"}

event: response.output_item.done
data: {"type":"response.output_item.done","item":{"type":"message","role":"assistant","phase":"commentary","content":[{"type":"output_text","text":"Grüß dich"}]}}

event: response.output_item.done
data: {"type":"response.output_item.done","item":{"type":"function_call","id":"x","call_id":"a","name":"weather","arguments":"{\"city\":\"Graz\"}"}}

event: response.output_item.done
data: {"type":"response.output_item.done","item":{"type":"function_call","id":"y","call_id":"b","name":"clock","arguments":"{}"}}

event: response.completed
data: {"type":"response.completed","response":{"id":"m1","model":"tiny-1","status":"completed","output":[],"usage":{"input_tokens":30,"output_tokens":9,"input_tokens_details":{"cached_tokens":20}}}}

"#;
