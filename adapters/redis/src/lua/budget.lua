-- RemoteLimit one process's state, then rules on its claims in order until one has to wait.
-- The process states totals rather than changes, so a call that is repeated changes nothing.

local lapsed_key, progress_key = KEYS[2], KEYS[3]
local PROGRESS_LIFETIME_S = 86400

local me, serial, lease = 'holder:' .. take_text(), take(), take()
local problem = check_budget(take_text())
if problem then return problem end
local baseline, total, held, enclosing = take(), take(), take(), take()

local reply = { now, 0, 0, math.max(fields.limit - fields.spent, 0) }
local progress = split(redis.call('GET', progress_key) or join({ 0, baseline }))
if serial <= progress[1] then return reply end -- Overtaken: its sender has given up on it.
redis.call('SET', progress_key, join({ serial, total }), 'EX', PROGRESS_LIFETIME_S)
local spent = fields.spent + (total - progress[2])

-- This process was taken for dead, and its true figures now replace that charge.
local lapsed = redis.call('HGET', lapsed_key, me)
if lapsed then
  spent = spent - lapsed
  redis.call('HDEL', lapsed_key, me)
end

local all_held, all_enclosing = held, enclosing
holders[me] = nil
for id, holder in pairs(holders) do
  local expires, its_held, its_enclosing = unpack(holder)
  if expires <= now then
    spent = spent + its_held
    redis.call('HDEL', record, id)
    redis.call('HSET', lapsed_key, id, join({ its_held }))
  else
    all_held, all_enclosing = all_held + its_held, all_enclosing + its_enclosing
  end
end

local unspent = math.max(fields.limit - spent, 0)
reply[4] = unspent
while has_more() do
  local least, most, is_inner = take(), take(), take() == 1
  local left = math.max(unspent - (is_inner and all_enclosing or 0), 0)
  if least > left then
    reply[#reply + 1] = left
  elseif math.min(most, left) <= math.max(unspent - all_held, 0) then
    held, all_held = held + most, all_held + most
    reply[#reply + 1] = -1
  else
    break
  end
end

redis.call('HSET', record, 'spent', join({ spent }))
if held > 0 then
  redis.call('HSET', record, me, join({ now + lease, held, enclosing }))
else
  redis.call('HDEL', record, me)
end
return reply
