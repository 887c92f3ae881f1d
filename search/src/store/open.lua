-- Records a search, and gives it one call for each supplier: a new one, or an identical search's.
-- ARGV goes on: its key, its question, its deadline and lifetime, then supplier, ask and new call by turns.
local name, question, deadline, search_lifetime = ARGV[4], ARGV[5], ARGV[6], ARGV[7]
local bytes = #question + (#ARGV - 7) / 3 * KEY_BYTES
if not make_room(bytes) then return false end

local lines = {question}
for at = 8, #ARGV, 3 do
  local supplier, ask, call = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  local shared, origin = redis.call('GET', prefix .. ask), 'new'
  if shared and redis.call('EXISTS', prefix .. shared) == 1 then
    call, origin = shared, redis.call('STRLEN', prefix .. shared) > 0 and 'cached' or 'joined'
    redis.call('SET', prefix .. 'pin:' .. call, '', 'PX', deadline)
  else
    -- An empty value is a pending call. Redis's own expiry is its deadline, so no two clocks must agree.
    redis.call('SET', prefix .. call, '', 'PX', deadline)
    redis.call('SET', prefix .. ask, call, 'PX', deadline)
  end
  lines[#lines + 1] = supplier .. ' ' .. call .. ' ' .. origin
end
local record = table.concat(lines, '\n')
redis.call('SET', prefix .. name, record, 'PX', search_lifetime)
enter(bytes, deadline, name, '')
return record
