-- Every search key is entered in a ledger, oldest first, and the oldest make room for the newest.
-- KEYS: the ledger, and the bytes that it adds up to. ARGV begins: key prefix, budget, longest lifetime.
local ledger, used_key = KEYS[1], KEYS[2]
local prefix, budget, lifetime = ARGV[1], tonumber(ARGV[2]), ARGV[3]
-- What Redis spends on a key, its expiry, its pointer and its ledger entry.
local KEY_BYTES = 400
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function forget_pointer(ask, call)
  if redis.call('GET', prefix .. ask) == call then redis.call('DEL', prefix .. ask) end
end

-- False if only searches that are still running could make room.
local function make_room(bytes)
  local used = tonumber(redis.call('GET', used_key) or 0)
  while used + bytes + KEY_BYTES > budget do
    local oldest = redis.call('LINDEX', ledger, 0)
    if not oldest then
      redis.call('DEL', used_key)
      return bytes + KEY_BYTES <= budget
    end
    local size, needed_until, name, ask = oldest:match('^(%d+) (%d+) (%S+) ?(%S*)$')
    if tonumber(needed_until) > now then return false end
    redis.call('LPOP', ledger)
    -- A running search shares this call, so it goes to the back.
    local pinned_ms = redis.call('PTTL', prefix .. 'pin:' .. name)
    if pinned_ms > 0 then
      redis.call('RPUSH', ledger, string.format('%d %d %s %s', size, now + pinned_ms, name, ask))
    else
      redis.call('DEL', prefix .. name)
      if ask ~= '' then forget_pointer(ask, name) end
      used = redis.call('DECRBY', used_key, size)
    end
  end
  return true
end

local function enter(bytes, needed_ms, name, ask)
  redis.call('RPUSH', ledger, string.format('%d %d %s %s', bytes + KEY_BYTES, now + needed_ms, name, ask))
  redis.call('INCRBY', used_key, bytes + KEY_BYTES)
  redis.call('PEXPIRE', ledger, lifetime)
  redis.call('PEXPIRE', used_key, lifetime)
end
