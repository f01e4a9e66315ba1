#!lua flags=allow-oom
-- The start of every script: the shard's own record, its sessions, and the writing of changes.
-- `allow-oom` keeps locks working, and above all releasable, when memory is full.
--
-- A shard is one hash, KEYS[1]. Times are microseconds of the server's clock. They are packed as
-- doubles and never printed, since Lua rounds a number of 16 digits when it prints it.
--
--   meta          format, history, process, reset, position, due, passes, grace (see `load`)
--   roster        for each session: its field, lease and grace
--   s<id>         a session: deadline, lease, sequence, position, tickets, heard, then its mail
--   cs<id>        that session's client, as JSON
--   q<name>       a queue: its only ticket, or the ends of a linked list (see queues.lua)
--   s<id><serial> a ticket in a linked list
--   watches       the queues that somebody observes, each with the time when that lapses
--   cursor        how far the sweep for dead sessions' tickets has come
--   backlog       the queues that have more waiters to grant than one call could
--   record        the namespace's record, in shard 0. A reset keeps it.
--
-- Changes gather in `written`, and `save` makes them all at the end. So a script that fails has
-- changed nothing.

local FORMAT, META, SESSION, MEMBER = 1, '>I4c40c40dddBd', '>dddddd', '>c17dd'
local SESSION_BYTES, TICKET_BYTES, MEMBER_BYTES = 17, 25, 33

local key, call = KEYS[1], redis.call
local pack, parse, sub, find = struct.pack, struct.unpack, string.sub, string.find

local shard, now, watches
local written = {} -- by field: its new value, or false to delete it
local sessions = {} -- by field: the session, or false if there is none

local function read(field)
  local value = written[field]
  if value == nil then return call('HGET', key, field) end
  return value
end

-- `history` and `process` are the master_replid and run_id that the shard was written under. No
-- session's deadline is before `due`. `passes` is how many sweeps of the hash are still needed.
-- `reset` is the time of the last reset, and `grace` the least that any client waits after it.
local function load(meta)
  if not meta then return end
  local format = parse('>I4', meta)
  if format > FORMAT then error({ err = 'FORMAT ' .. format }) end
  local _, history, process, reset, position, due, passes, grace = parse(META, meta)
  shard = {
    history = history, process = process, reset = reset, position = position, due = due,
    passes = passes, grace = grace, changed = false,
  }
end

local function identifier(info, label)
  local _, last = find(info, label, 1, true)
  if not last then error({ err = 'UNSUPPORTED INFO does not show ' .. label }) end
  return sub(info, last + 1, last + 40)
end

local function was_promoted(info)
  return find(identifier(info, 'master_replid2:'), '[^0]') ~= nil
end

-- Whether the shard holds every write that was ever made to it. Also returns the server's history.
local function is_whole()
  local time, info = call('TIME'), call('INFO', 'replication')
  now = time[1] * 1e6 + time[2]
  if not find(info, 'role:master', 1, true) then
    error({ err = 'READONLY the server is a replica' })
  end
  local history = identifier(info, 'master_replid:')
  if not shard then return false, history end
  if history == shard.history then return true, history end
  -- A primary also renames its history when it gains its first replica or drops its backlog. Unlike
  -- a promotion, that leaves no former name.
  if was_promoted(info) or identifier(call('INFO', 'server'), 'run_id:') ~= shard.process then
    return false, history
  end
  shard.history, shard.changed = history, true
  return true, history
end

-- `mail` is the notices that the client may not have heard, and `heard` the bytes before them.
local function session(field, stored)
  local found = sessions[field]
  if found ~= nil then return found end
  stored = stored or read(field)
  found = false
  if stored then
    local deadline, lease, sequence, position, tickets, heard, rest = parse(SESSION, stored)
    found = {
      deadline = deadline, lease = lease, sequence = sequence, position = position,
      tickets = tickets, heard = heard, mail = sub(stored, rest), changed = false,
    }
  end
  sessions[field] = found
  return found
end

-- The session that makes this call, less the mail that it says it has heard.
local function caller(field, heard, stored)
  local own = shard and session(field, stored)
  if not own then error({ err = 'LOST the session has expired, or Redis has lost its data' }) end
  if heard > own.heard then own.mail, own.heard = sub(own.mail, heard - own.heard + 1), heard end
  own.calling, own.changed = true, true
  return own
end

-- A ticket is dead from the moment that its session is gone. The sweep only clears it away.
local function end_session(field)
  if session(field).tickets > 0 then
    -- A pass that is under way may be past some of them already.
    shard.passes, shard.changed = read('cursor') and 2 or 1, true
  end
  sessions[field], written[field], written['c' .. field] = false, false, false
end

local function expire_sessions()
  if now < shard.due then return end
  local roster, live = read('roster') or '', {}
  shard.due, shard.changed = math.huge, true
  for at = 1, #roster, MEMBER_BYTES do
    local field = parse(MEMBER, roster, at)
    local deadline = session(field).deadline
    if deadline <= now then
      end_session(field)
    else
      live[#live + 1] = sub(roster, at, at + MEMBER_BYTES - 1)
      shard.due = math.min(shard.due, deadline)
    end
  end
  written.roster = table.concat(live)
end

-- What comes before anything that relies on the shard, or on who is alive.
local function verify()
  if not is_whole() then
    error({ err = 'LOST Redis has restarted, failed over, or lost or moved its data' })
  end
  expire_sessions()
end

local function grace_left(grace)
  grace = math.max(tonumber(grace), shard.grace)
  return math.min(math.max(shard.reset + grace - now, 0), grace)
end

-- The same, for what must also wait until the sessions that a reset ended have run out.
local function verify_past(grace)
  verify()
  if grace_left(grace) > 0 then error({ err = 'TRYAGAIN a grace has just begun' }) end
end

local function save()
  if shard.changed then
    written.meta = pack(
      META, FORMAT, shard.history, shard.process, shard.reset, shard.position, shard.due,
      shard.passes, shard.grace
    )
  end
  for field, it in pairs(sessions) do
    if it and it.changed then
      if it.news then
        local news = table.concat(it.news)
        it.mail = it.mail .. news
        -- The mail makes up for a message that fails. The caller gets its own in the reply.
        if not it.calling then redis.pcall('SPUBLISH', key .. ':' .. field, news) end
      end
      written[field] =
        pack(SESSION, it.deadline, it.lease, it.sequence, it.position, it.tickets, it.heard)
        .. it.mail
    end
  end

  local sets, deletes, set, deleted = {}, {}, 0, 0
  for field, value in pairs(written) do
    if value then
      sets[set + 1], sets[set + 2], set = field, value, set + 2
    else
      deletes[deleted + 1], deleted = field, deleted + 1
    end
    -- A match by chance only makes an observer look again.
    if watches and sub(field, 1, 1) == 'q' and find(watches, field, 1, true) then
      redis.pcall('SPUBLISH', key .. ':changes', field)
    end
  end
  -- Lua's stack takes 8,000 values.
  for at = 1, set, 4000 do call('HSET', key, unpack(sets, at, math.min(at + 3999, set))) end
  for at = 1, deleted, 4000 do
    call('HDEL', key, unpack(deletes, at, math.min(at + 3999, deleted)))
  end
end

-- The start of every reply to a session. It comes after `save`.
local function report(own)
  local due_in, mail = now and shard.due - now or math.huge, own.mail
  return pack('>dddBI4', own.heard + #mail, own.position, due_in, shard.passes, #mail) .. mail
end

