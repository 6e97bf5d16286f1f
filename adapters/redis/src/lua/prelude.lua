-- Runs before each of the other scripts. Times are microseconds on the server's clock.

local LAYOUT = '1'
local record = KEYS[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local taken = 0

local function take_text()
  taken = taken + 1
  return ARGV[taken]
end

local function take()
  return tonumber(take_text())
end

local function has_more()
  return taken < #ARGV
end

-- Lua's own conversion keeps only 14 digits.
local function join(numbers)
  return string.format(string.rep(' %.0f', #numbers):sub(2), unpack(numbers))
end

local function split(text)
  local numbers = {}
  for word in string.gmatch(text, '%S+') do
    numbers[#numbers + 1] = tonumber(word)
  end
  return numbers
end

-- An error that asking again will not mend.
local function reject(reason)
  return redis.error_reply('FANLANE ' .. reason)
end

-- `holders` has a list of numbers for each process, of which the first is when its lease ends.
local fields, holders = {}, {}
local stored = redis.call('HGETALL', record)
for i = 1, #stored, 2 do
  if stored[i]:sub(1, 7) == 'holder:' then
    holders[stored[i]] = split(stored[i + 1])
  else
    fields[stored[i]] = stored[i + 1]
  end
end
if #stored > 0 and fields.layout ~= LAYOUT then
  return reject('its record has layout ' .. tostring(fields.layout) .. ', not ' .. LAYOUT)
end

local function check_budget(measure)
  if not fields.layout then
    return reject('it has no record: it was never created, or the server has lost it')
  elseif fields.measure ~= measure then
    return reject('it counts ' .. tostring(fields.measure) .. ', not ' .. measure)
  end
end
