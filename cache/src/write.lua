-- The one guarded write. Action::admits in store.rs states its rule.
--
-- KEYS: each hash, followed by its room's index of months if it holds nights.
-- ARGV: the seconds that a tombstone is kept; then for each hash its kind, its month, the month's
--       end and a count; then that many of (field, entry, guard).
-- A guard is '' (put), '-' (remove) or a digest (put over, or with no entry remove, exactly that).
-- Returns what each field held before.

local call, pcall, match, sub, number = redis.call, redis.pcall, string.match, string.sub, tonumber

-- Lua's numbers are doubles and its string order follows the locale, so use neither for a whole number.
local function order(a, b)
  if a == b then return 0 end
  if #a ~= #b then return #a - #b end
  local high = number(sub(a, 1, 8), 16) - number(sub(b, 1, 8), 16)
  if high ~= 0 then return high end
  return number(sub(a, 9), 16) - number(sub(b, 9), 16)
end

local function parse(entry)
  return match(entry, '^([0-9a-f]+)%.([0-9a-f]+)(%-?)([0-9a-f]*) ')
end

local function plain(digits, length_max)
  return #digits <= length_max and (#digits == 1 or sub(digits, 1, 1) ~= '0')
end

local function is_later(stored, entry)
  local epoch, position, dash, distance = parse(stored)
  if not epoch then return false end
  local new_epoch, new_position, _, new_distance = parse(entry)
  local lead = order(epoch, new_epoch)
  if lead == 0 then lead = order(position, new_position) end
  -- No distance stands for an lsn of 0, which is as far back as the position itself.
  if lead == 0 then
    lead = order(new_distance == '' and position or new_distance, distance == '' and position or distance)
  end
  -- A version that readers cannot parse protects nothing.
  return lead > 0 and plain(epoch, 8) and plain(position, 16)
    and (dash == '' or (distance ~= '' and plain(distance, 16) and order(distance, position) < 0))
end

-- A key of another type is damage: it holds nothing of ours, and would block every write.
local function on_hash(command, key, ...)
  local reply = pcall(command, key, ...)
  if type(reply) == 'table' and reply.err then
    if not match(reply.err, 'WRONGTYPE') then error(reply) end
    call('DEL', key)
    return call(command, key, ...)
  end
  return reply
end

local before, total, k, a = {}, 0, 1, 2
while k <= #KEYS do
  local key, kind, month, month_end, count = KEYS[k], ARGV[a], ARGV[a + 1], ARGV[a + 2], number(ARGV[a + 3])
  k, a = k + 1, a + 4
  local fields, puts = {}, {}
  for i = 1, count do fields[i] = ARGV[a + 3 * i - 3] end
  local held = on_hash('HMGET', key, unpack(fields))
  for i = 1, count do
    local stored, entry, guard = held[i], ARGV[a + 1], ARGV[a + 2]
    a, total = a + 3, total + 1
    before[total] = stored
    local admitted = entry ~= '' and not (stored and is_later(stored, entry))
    if not admitted and stored and #guard > 1 then admitted = redis.sha1hex(stored) == guard end
    if admitted and (guard == '-' or entry == '') then
      call('HDEL', key, fields[i])
    elseif admitted then
      puts[#puts + 1] = fields[i]
      puts[#puts + 1] = entry
    end
  end
  local added = #puts > 0 and call('HSET', key, unpack(puts)) or 0
  if kind == 'nights' then
    local months = KEYS[k]
    k = k + 1
    if added > 0 then call('EXPIREAT', key, month_end) end
    if on_hash('HSETNX', months, month, '') == 1 then
      call('EXPIREAT', months, month_end, 'NX')
      call('EXPIREAT', months, month_end, 'GT')
    end
  elseif kind == 'row' and #puts > 0 then
    if match(puts[2], '^%S+ deleted$') then call('EXPIRE', key, ARGV[1]) else call('PERSIST', key) end
  end
end
return before
