-- Records one process's state, then rules on its claims in order until one has to wait.
-- The process states totals rather than changes, so a call that is repeated changes nothing.

local lapsed_key, progress_key = KEYS[2], KEYS[3]
local PROGRESS_LIFETIME_S = 86400

local me, serial, lease = 'holder:' .. take_text(), take(), take()
local problem = check_budget(take_text())
if problem then return problem end
local baseline, total, held, enclosing = take(), take(), take(), take()
local earmarked, wanted, bounds = take(), take(), take()

local reply = { now, 0, math.max(fields.limit - fields.spent, 0), 0 }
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

-- A holder calls three times in a lease. If nobody has called for longer, the server may have been
-- away, and the first process to come back must not take the others for dead.
local was_silent = now - (fields.called_at or 0) > lease / 2

local all_held, all_enclosing, all_earmarked = held, enclosing, earmarked
holders[me] = nil
for id, holder in pairs(holders) do
  local expires, its_held, its_enclosing, its_earmarked, its_bounds = unpack(holder)
  its_bounds = its_bounds or its_held
  if was_silent and expires < now + lease / 3 then
    -- Its earmarks go, or rare calls would keep those of a dead process for ever.
    expires, its_earmarked = now + lease, 0
    redis.call('HSET', record, id, join({ expires, its_held, its_enclosing, 0, its_bounds }))
  end
  if expires <= now then
    spent = spent + its_bounds
    redis.call('HDEL', record, id)
    if its_bounds > 0 then redis.call('HSET', lapsed_key, id, join({ its_bounds })) end
  else
    all_held, all_enclosing = all_held + its_held, all_enclosing + its_enclosing
    all_earmarked = all_earmarked + (its_earmarked or 0)
  end
end

local unspent = math.max(fields.limit - spent, 0)

local function earmark(change)
  earmarked, all_earmarked = earmarked + change, all_earmarked + change
end

-- What there is for a claim beside `reserved`, if it has `own` in its earmark and must leave `keep`.
-- Estimates that were too low may have used the earmark up.
local function available(reserved, own, keep)
  local unreserved = math.max(unspent - reserved, 0)
  return math.min(math.max(unreserved - all_earmarked, 0) + own, unreserved) - keep
end

reply[4] = math.min(wanted, available(all_held, 0, 0))
earmark(reply[4])

while has_more() do
  local least, most, bound, is_awaited = take(), take(), take(), take() == 1
  local before, after, keep = take(), take(), take()
  -- Tasks that await a run may be waiting for this claim, so a guess asks for no more than they leave.
  local within_reach = available(all_enclosing, before, keep)
  -- A claim that its own earmark covers needs nothing, as far as the search for circles can tell.
  -- So where others have overspent that earmark, it must not wait for those tasks either.
  local left = is_awaited and least + keep <= before and within_reach or available(0, before, keep)
  if least > left then
    reply[#reply + 1] = math.max(left, 0)
  elseif math.max(least, math.min(most, within_reach)) <= available(all_held, before, keep) then
    held, all_held, bounds = held + most, all_held + most, bounds + bound
    earmark(after - before)
    reply[#reply + 1] = -1
  else
    break
  end
end
reply[3] = available(0, 0, 0)

redis.call('HSET', record, 'spent', join({ spent }), 'called_at', join({ now }))
if held > 0 or earmarked > 0 then
  redis.call('HSET', record, me, join({ now + lease, held, enclosing, earmarked, bounds }))
else
  redis.call('HDEL', record, me)
end
return reply
