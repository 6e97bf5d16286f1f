-- One limit in time: an even pace, and a log that keeps every rolling period within the limit.

-- Starts this close together, as a part of the period, share an entry of the log.
local ENTRIES_PER_PERIOD = 64

-- The log is read and written in every call, which takes several times as long with text.
local function doubles(count)
  return '<' .. string.rep('d', count)
end

local Meter = {}
Meter.__index = Meter

-- Reads a limit from the arguments, and its state from the record. A limit of 0 is none.
function Meter.take()
  local kind, limit, period, burst = take_text(), take(), take(), take()
  if limit == 0 then return nil end
  -- Calls reach the service a little after they are admitted, and not all equally so.
  local slack = math.min(math.ceil(period / 25), 250000)
  local self = setmetatable({ field = kind .. ':' .. join({ period }), limit = limit }, Meter)
  self.window, self.tolerance = period + slack, math.max(burst, slack)
  local packed = fields[self.field] or struct.pack(doubles(2), 0, 0)
  local state = { struct.unpack(doubles(#packed / 8), packed) }
  state[#state] = nil -- `struct.unpack` adds where it stopped.
  self.pace, self.credit, self.times, self.amounts, self.sum = state[1], state[2], {}, {}, 0
  for i = 3, #state, 2 do
    if state[i] + self.window > now then
      local n = #self.times + 1
      self.times[n], self.amounts[n], self.sum = state[i], state[i + 1], self.sum + state[i + 1]
    end
  end
  return self
end

function Meter:cost(amount)
  return amount * self.window / self.limit
end

function Meter:ready_at(amount)
  local at, excess = self.pace - self.tolerance, self.sum + amount - self.limit
  for i = 1, #self.times do
    if excess <= 0 then break end
    at, excess = math.max(at, self.times[i] + self.window), excess - self.amounts[i]
  end
  return at
end

function Meter:charge(amount)
  -- More than the limit fills the period all the same, and a wild figure must not fill more.
  amount = math.min(amount, self.limit)
  local prepaid = math.min(self.credit, self:cost(amount))
  self.credit = self.credit - prepaid
  self.pace = math.max(self.pace, now) + self:cost(amount) - prepaid
  local n, width = #self.times, self.window / ENTRIES_PER_PERIOD
  if n == 0 or math.floor(self.times[n] / width) < math.floor(now / width) then
    n = n + 1
    self.times[n], self.amounts[n] = now, 0
  end
  self.times[n] = math.max(self.times[n], now)
  self.amounts[n], self.sum = self.amounts[n] + amount, self.sum + amount
end

-- Takes back part of what was charged at the time `at`. If the call ran, later ones gain the time
-- that was waited for it in vain.
function Meter:refund(at, amount, has_run)
  if at + self.window <= now then return end
  for i = 1, #self.times do
    if self.times[i] >= at then
      amount = math.min(amount, self.amounts[i])
      self.amounts[i], self.sum = self.amounts[i] - amount, self.sum - amount
      local cost = self:cost(amount)
      local ahead = math.min(math.max(self.pace - now, 0), cost)
      self.pace = self.pace - ahead
      if has_run then
        self.credit = math.min(self.credit + cost - ahead, math.max(4 * cost, self.window / 60))
      end
      return
    end
  end
end

-- Returns when its state stops mattering.
function Meter:save()
  local state = { self.pace, self.credit }
  for i = 1, #self.times do
    state[2 * i + 1], state[2 * i + 2] = self.times[i], self.amounts[i]
  end
  redis.call('HSET', record, self.field, struct.pack(doubles(#state), unpack(state)))
  return math.max(self.pace, now + self.window)
end
