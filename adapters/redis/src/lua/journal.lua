-- Carries out a batch of a journal's commands. It returns a number and a list of texts for each.
-- A batch that is sent again changes nothing, and gets the same numbers.

local entries, samples, claims, leases, progress_key = KEYS[2], KEYS[3], KEYS[4], KEYS[5], KEYS[6]
local PROGRESS_LIFETIME_S = 86400
local SCAN_STEP = 500
local ASKED = 'asked'
local REFUSED, DONE = 0, 1

local serial, sender, lease = take(), take_text(), take()

local function field(key, sample)
  return key .. ':' .. join({ sample })
end

-- Sorts by sample, among the rows of one key.
local function member(key, sample)
  return string.format('%s:%010.0f', key, sample)
end

local function decode(text)
  local state, owners, kept_at, id, length, name_at = text:match('^(%S+) (%S+) (%d+)/?(%d*) (%d+) ()')
  if not state then error(reject('an entry is not as it was written')) end
  local name, value = text:sub(name_at, name_at + length - 1), text:sub(name_at + length)
  return { state = state, owners = owners, kept_at = kept_at, id = id, name = name, value = value }
end

local function get(key, sample)
  local text = redis.call('HGET', entries, field(key, sample))
  return text and decode(text)
end

local function save(key, sample, row)
  if row.id == '' then row.id = join({ redis.call('HINCRBY', record, 'rows', 1) }) end
  local head = string.format('%s %s %s/%s %d ', row.state, row.owners, row.kept_at, row.id, #row.name)
  redis.call('HSET', entries, field(key, sample), head .. row.name .. row.value)
  if tonumber(sample) > 0 then redis.call('ZADD', samples, 0, member(key, sample)) end
end

local function new_row(name, owners)
  return { state = ASKED, owners = owners, kept_at = join({ now }), id = '', name = name, value = '' }
end

local function set_entry(row, name, state, value)
  row.name, row.state, row.value, row.kept_at = name, state, value, join({ now })
end

-- Gives the last claim's sender and run as one text, and its kind if it is live.
local function claim_on(key, sample)
  local claim = redis.call('HGET', claims, field(key, sample))
  if not claim then return end
  local process, run, kind, ends = claim:match('^(%S+) (%S+) (%S+) (%d+)$')
  local lease_end = tonumber(redis.call('ZSCORE', leases, process) or 0)
  return process .. ' ' .. run, math.min(lease_end, ends) > now and kind
end

local function renew_lease()
  redis.call('ZREMRANGEBYSCORE', leases, 0, join({ now }))
  redis.call('ZADD', leases, join({ now + lease }), sender)
end

-- Says whether the run had the claim.
local function end_claim(key, sample, run)
  return claim_on(key, sample) == sender .. ' ' .. run
    and redis.call('HDEL', claims, field(key, sample)) == 1
end

-- One step of a scan. Gives how many entries it removed, and where to go on.
local function forget(cursor, is_unwanted)
  local step, count = redis.call('HSCAN', entries, cursor, 'COUNT', SCAN_STEP), 0
  for i = 1, #step[2], 2 do
    local slot, row = step[2][i], decode(step[2][i + 1])
    if is_unwanted(row) then
      redis.call('HDEL', entries, slot)
      redis.call('HDEL', claims, slot)
      redis.call('ZREM', samples, member(slot:match('^(%x+):(%d+)$')))
      if row.state ~= ASKED then count = count + 1 end
    end
  end
  return count, tonumber(step[1])
end

-- What each command changes. It gives the command's number, if that is not `DONE`.
local writes = {}

function writes.assign(words)
  for at = 1, #words, 5 do
    local key, sample, _, _, expected = unpack(words, at, at + 4)
    local row = get(key, sample)
    if (row and row.owners or '') ~= expected then
      -- A row that has no id is not in `samples` either, and the next read must find it.
      if row and row.id == '' then save(key, sample, row) end
      return REFUSED
    end
  end
  for at = 1, #words, 5 do
    local key, sample, name, owners = unpack(words, at, at + 3)
    local row = get(key, sample) or new_row(name, owners)
    row.owners = owners
    save(key, sample, row)
  end
end

function writes.claim(words)
  local key, sample, name, owners, run, seen_state, seen_value, state, value, kind, lasts = unpack(words)
  local row, claimant, is_live = get(key, sample) or new_row(name, owners), claim_on(key, sample)
  if is_live and claimant ~= sender .. ' ' .. run then return REFUSED end
  if row.state ~= seen_state or row.value ~= seen_value then return REFUSED end
  if state ~= ASKED then set_entry(row, name, state, value) end
  save(key, sample, row)
  redis.call('HSET', claims, field(key, sample), table.concat({ sender, run, kind, join({ now + lasts }) }, ' '))
end

function writes.put(words)
  local key, sample, name, owners, run, state, value = unpack(words)
  local row = get(key, sample) or new_row(name, owners)
  set_entry(row, name, state, value)
  save(key, sample, row)
  end_claim(key, sample, run)
end

function writes.release(words)
  local key, sample, run, clears = unpack(words)
  local row = end_claim(key, sample, run) and clears == '1' and get(key, sample)
  if row then
    row.state, row.value = ASKED, ''
    save(key, sample, row)
  end
end

function writes.add(words)
  for at = 1, #words, 2 do redis.call('HINCRBY', record, words[at], words[at + 1]) end
end

function writes.forget_named(words)
  return forget(words[1], function(row) return row.name == words[2] end)
end

function writes.forget_older(words)
  return forget(words[1], function(row) return tonumber(row.kept_at) <= now - words[2] end)
end

-- What each command answers, once the whole batch has been written.
local reads = {}

-- Six texts for each row.
function reads.read(words)
  local key, sample, most, texts = words[1], tonumber(words[2]), tonumber(words[3]), {}
  while sample and #texts < 6 * most do
    local row = get(key, sample)
    if row then
      local _, kind = claim_on(key, sample)
      for _, text in ipairs({ join({ sample }), row.id, row.owners, row.state, row.value, kind or '' }) do
        texts[#texts + 1] = text
      end
      sample = sample + 1
    else
      local later = redis.call('ZRANGEBYLEX', samples, '(' .. member(key, sample), '(' .. key .. ';', 'LIMIT', 0, 1)
      sample = later[1] and tonumber(later[1]:sub(-10))
    end
  end
  return texts
end

-- The ids of the rows whose slots stand at every `stride` words.
local function ids(words, stride)
  local texts = {}
  for at = 1, #words, stride do
    local row = get(words[at], words[at + 1])
    texts[#texts + 1] = row and row.id or ''
  end
  return texts
end

function reads.assign(words) return ids(words, 5) end
function reads.claim(words) return ids(words, #words) end
function reads.put(words) return ids(words, #words) end
function reads.totals() return redis.call('HGETALL', record) end

local commands, has_writes, has_claims = {}, false, false
while has_more() do
  local count, action, words = take(), take_text(), {}
  for i = 1, count - 1 do words[i] = take_text() end
  commands[#commands + 1] = { action = action, words = words }
  has_writes, has_claims = has_writes or writes[action] ~= nil, has_claims or action == 'claim'
end

-- A call with no commands is a sign of life.
if #commands == 0 then
  renew_lease()
  return {}
end

-- The serial of the last batch that wrote, where its scan has got to, and its numbers.
local progress = split(redis.call('GET', progress_key) or '0')
if serial < progress[1] then return {} end -- Overtaken: its sender no longer waits for it.
if serial > progress[1] and has_writes then
  -- A server that is full refuses only a script's first write, so this one comes before the rest.
  redis.call('HSET', record, 'layout', LAYOUT)
  if has_claims then renew_lease() end
  progress = { serial, 0 }
  for i, command in ipairs(commands) do
    local number, cursor
    if writes[command.action] then number, cursor = writes[command.action](command.words) end
    progress[2], progress[i + 2] = cursor or 0, number or DONE
  end
  redis.call('SET', progress_key, join(progress), 'EX', PROGRESS_LIFETIME_S)
end

local reply = {}
for i, command in ipairs(commands) do
  local read = reads[command.action]
  reply[i] = { progress[i + 2] or DONE, read and read(command.words) or { join({ progress[2] }) } }
end
return reply
