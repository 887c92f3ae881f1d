-- Spaces out one supplier's requests, across all its drivers. KEYS: when its next turn is.
-- ARGV: the gap and the longest wait, in microseconds. Returns the wait, or nil if it is longer.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local wait = math.max(0, tonumber(redis.call('GET', KEYS[1]) or 0) - now)
if wait > tonumber(ARGV[2]) then return false end
redis.call('SET', KEYS[1], string.format('%.0f', now + wait + ARGV[1]), 'PX', math.ceil((wait + ARGV[1]) / 1000))
return wait
