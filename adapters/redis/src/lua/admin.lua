-- Creates, changes, reads or deletes a budget. Returns its limit, spending, reservations and earmarks.

local lapsed_key = KEYS[2]
local action, measure, limit = take_text(), take_text(), take_text()

if action == 'create' and not fields.layout then
  redis.call('DEL', lapsed_key)
  redis.call('HSET', record, 'layout', LAYOUT, 'measure', measure, 'limit', limit, 'spent', 0)
  return { tonumber(limit), 0, 0, 0 }
end
local problem = check_budget(measure)
if problem then return problem end

if action == 'set_limit' then
  fields.limit = limit
  redis.call('HSET', record, 'limit', limit)
elseif action == 'delete' then
  redis.call('DEL', record, lapsed_key)
end

local spent, reserved, earmarked = tonumber(fields.spent), 0, 0
for _, holder in pairs(holders) do
  if holder[1] <= now then
    spent = spent + (holder[5] or holder[2])
  else
    reserved, earmarked = reserved + holder[2], earmarked + (holder[4] or 0)
  end
end
return { tonumber(fields.limit), math.min(spent, 2 ^ 62), math.min(reserved, 2 ^ 62), earmarked }
