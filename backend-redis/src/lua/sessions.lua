-- The lives of the shard and of its sessions. ARGV is the operation and then its arguments.

-- How many fields one slice of the sweep looks at.
local SLICE = 300

local lists = linked_queues()
local operations = {}

-- A missing right would otherwise show only at the first hand-off, or at the next reset.
local function check_rights()
  local needed = {
    { 'HGET', key, 'f' }, { 'HSET', key, 'f', 'v' }, { 'HDEL', key, 'f' }, { 'HSCAN', key, '0' },
    { 'EXISTS', key }, { 'UNLINK', key }, { 'INFO' }, { 'TIME' },
    { 'SPUBLISH', key .. ':s', 'm' }, { 'SSUBSCRIBE', key .. ':s' },
  }
  for _, command in ipairs(needed) do
    if not redis.acl_check_cmd(unpack(command)) then
      local target = command[2] and ' on ' .. command[2] or ''
      error({ err = 'NOPERM the user may not run ' .. command[1] .. target })
    end
  end
end

-- How long the holders that a reset ends may go on, as far as this client or the old shard knows.
local function longest_overhang(grace)
  local longest, roster = math.max(grace, shard and grace_left(0) or 0), read('roster') or ''
  for at = 1, #roster, MEMBER_BYTES do
    local _, lease, its_grace = parse(MEMBER, roster, at)
    if its_grace > 0 then longest = math.max(longest, lease) end
  end
  return longest
end

local function reset(history, grace)
  if not shard and call('EXISTS', key) == 1 then
    error({ err = 'WRONGTYPE the key ' .. key .. ' holds a hash of another application' })
  end
  grace = longest_overhang(tonumber(grace))
  local record, process = read('record'), identifier(call('INFO', 'server'), 'run_id:')
  -- A deposed primary may grant for one more grace, by a clock that is up to a grace ahead.
  local lead = was_promoted(call('INFO', 'replication')) and 2 * grace or 0
  local position = math.max(shard and shard.position or 0, now + lead)
  call('UNLINK', key)
  written.record = record or nil
  shard = {
    history = history, process = process, reset = now, position = position, due = math.huge,
    passes = 0, grace = grace, changed = true,
  }
end

-- Returns what is left of the grace. A shard that is not whole is reset if `witnessed` is the
-- server's history. If not, it returns that history, for the client to ask the witnesses about.
function operations.prepare(grace, witnessed)
  check_rights()
  local whole, history = is_whole()
  if not whole and history ~= witnessed then return { 0, history } end
  if not whole then reset(history, grace) end
  save()
  return { grace_left(grace), false }
end

-- Returns nothing, or the lease and grace of a live session that these do not go with.
function operations.open(field, lease, grace, client)
  lease, grace = tonumber(lease), tonumber(grace)
  verify_past(grace)
  if session(field) then return false end
  local roster = read('roster') or ''
  for at = 1, #roster, MEMBER_BYTES do
    local _, other_lease, other_grace = parse(MEMBER, roster, at)
    if grace + other_grace > 0 and (grace < other_lease or other_grace < lease) then
      return { other_lease, other_grace }
    end
  end
  sessions[field] = {
    deadline = now + lease, lease = lease, sequence = 0, position = 0, tickets = 0, heard = 0,
    mail = '', changed = true,
  }
  written.roster, written['c' .. field] = roster .. pack(MEMBER, field, lease, grace), client
  shard.due, shard.changed = math.min(shard.due, now + lease), true
  save()
  return false
end

local function drop_lapsed_watches()
  local all = cmsgpack.unpack(watches)
  for field, lapses in pairs(all) do
    if lapses <= now then all[field] = nil end
  end
  written.watches = next(all) ~= nil and cmsgpack.pack(all)
end

function operations.renew(field, heard)
  verify()
  local own = caller(field, tonumber(heard))
  own.deadline = now + own.lease
  if watches then drop_lapsed_watches() end
  save()
  return report(own)
end

-- One slice of the sweep. All clients share its cursor, so none repeats another's work.
local function sweep()
  if lists.resume() then return end
  local page = call('HSCAN', key, read('cursor') or '0', 'COUNT', SLICE)
  local cursor, found = page[1], page[2]
  for at = 1, #found, 2 do
    local field, stored = found[at], found[at + 1]
    local kind = sub(field, 1, 1)
    if kind == 'q' and sub(stored, 1, 1) == 's' then
      if written[field] == nil and not lists.owner(stored) then written[field] = false end
    elseif kind == 's' and #field == TICKET_BYTES and not lists.owner(field) then
      local it = lists.node(field)
      if it then
        local queue = lists.open(it.field)
        lists.unlink(queue, field)
        lists.advance(queue)
      end
    end
  end
  written.cursor = cursor ~= '0' and cursor
  if cursor == '0' then shard.passes, shard.changed = shard.passes - 1, true end
end

-- Fetches the mail. If there are dead tickets, it unblocks the given queues, or else sweeps.
function operations.patrol(field, heard, ...)
  verify()
  local own, queues = caller(field, tonumber(heard)), { ... }
  if shard.passes > 0 then
    for _, queue in ipairs(queues) do lists.unblock(lists.open(queue)) end
    if #queues == 0 then sweep() end
  end
  lists.store()
  save()
  return report(own)
end

-- Ends a session. Each call also sweeps a slice, and returns how many passes are left.
function operations.close(field)
  verify()
  if session(field) then
    local roster = read('roster')
    local at = find(roster, field, 1, true)
    written.roster = sub(roster, 1, at - 1) .. sub(roster, at + MEMBER_BYTES)
    end_session(field)
  end
  if shard.passes > 0 then sweep() end
  lists.store()
  save()
  return shard.passes
end

