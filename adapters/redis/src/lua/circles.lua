-- Keeps the latest statement of each speaker. Returns the server's id, and each statement that
-- stands with the time that it has left. The first call on an empty record chooses the id.

local new_id, longest_lifetime = take_text(), take()
local server = fields.server or new_id
redis.call('HSET', record, 'layout', LAYOUT, 'server', server)
redis.call('PEXPIRE', record, join({ longest_lifetime / 1000 }))
fields.layout, fields.server = nil, nil

while has_more() do
  local field, serial, lifetime, text = 'speaker:' .. take_text(), take(), take(), take_text()
  local stored_serial = tonumber((fields[field] or ''):match('^%d+ (%d+) ') or -1)
  if serial > stored_serial then
    fields[field] = join({ now + lifetime, serial }) .. ' ' .. text
    redis.call('HSET', record, field, fields[field])
  end
end

local statements = {}
for field, value in pairs(fields) do
  local expires, text = value:match('^(%d+) %d+ (.*)$')
  if expires and tonumber(expires) > now then
    statements[#statements + 1] = { expires - now, text }
  else
    redis.call('HDEL', record, field)
  end
end
return { server, statements }
