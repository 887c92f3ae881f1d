-- Ends a pending call. A second or late outcome changes nothing, so a complete search stays as it is.
-- ARGV goes on: the call, its ask, the outcome, how long that may be reused, and how long it is kept.
local call, ask, outcome, reuse, kept = ARGV[4], ARGV[5], ARGV[6], tonumber(ARGV[7]), ARGV[8]
-- The room for an outcome this small was taken when its search was opened.
local RESERVED_BYTES = 300
local left = redis.call('PTTL', prefix .. call)
if left < 0 or redis.call('STRLEN', prefix .. call) > 0 then return 'over' end
if not make_room(#outcome) and #outcome > RESERVED_BYTES then return 'full' end

redis.call('SET', prefix .. call, outcome, 'PX', kept)
if reuse > 0 then redis.call('SET', prefix .. ask, call, 'PX', reuse) else forget_pointer(ask, call) end
enter(#outcome, left, call, ask)
return 'stored'
