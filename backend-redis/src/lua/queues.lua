-- Queues of more than one ticket: doubly linked lists, whose granted tickets are at the front.
--
-- A ticket is the client's own bytes (see layout.rs) and then its position. It starts with its id,
-- which is its session's field and its serial. In a list, these are MessagePack values in a row:
--
--   q<name>  first, last, first waiting, and of the holders: mode, sum of takes, count by limit
--   <id>     its queue's field, the ticket ahead, the one behind, whether it is granted, the ticket
--
-- This is a function so that a batch which meets no other ticket does not pay for defining it.
local function linked_queues()
  local queues, nodes, unfinished = {}, {}, {}
  -- How many more tickets this call may grant, or examine on behalf of the dead.
  local budget = 2000

  local function owner(id)
    return session(sub(id, 1, SESSION_BYTES))
  end

  local function tell(id, what)
    local to = owner(id)
    to.news, to.changed = to.news or {}, true
    to.news[#to.news + 1] = what .. sub(id, SESSION_BYTES + 1)
  end

  local function node(id)
    if nodes[id] == nil then
      local stored = read(id)
      nodes[id] = false
      if stored then
        local field, ahead, behind, granted, ticket = cmsgpack.unpack(stored)
        nodes[id] =
          { field = field, ahead = ahead, behind = behind, granted = granted, ticket = ticket }
      end
    end
    return nodes[id]
  end

  local function edit(id)
    local it = node(id)
    it.changed = true
    return it
  end

  -- An exclusive ticket takes 1 of 1 and a shared one 0 of 0, so one sum serves every mode.
  local function terms(ticket)
    return parse('>c1I4I4', ticket, TICKET_BYTES + 1)
  end

  local function fits(queue, ticket)
    local mode, take, of = terms(ticket)
    for limit in pairs(queue.limits) do
      if mode ~= queue.mode or queue.taken + take > math.min(limit, of) then return false end
    end
    return true
  end

  -- Counts a ticket among the holders (by 1), or no longer (by -1).
  local function count(queue, ticket, by)
    local mode, take, of = terms(ticket)
    local holders = (queue.limits[of] or 0) + by
    queue.mode, queue.taken = mode, queue.taken + by * take
    queue.limits[of] = holders > 0 and holders or nil
  end

  local function open(field, stored)
    if queues[field] then return queues[field] end
    stored = stored or read(field)
    local queue = {
      field = field, first = false, last = false, waiting = false, mode = '', taken = 0, limits = {},
    }
    if stored and sub(stored, 1, 1) == 's' then
      -- A dead one must not move to a field of its own, which the sweep may have passed.
      if shard.passes == 0 or owner(stored) then
        local id = sub(stored, 1, TICKET_BYTES)
        nodes[id] = { field = field, ahead = false, behind = false, granted = true, ticket = stored }
        queue.first, queue.last, queue.lone = id, id, nodes[id]
        count(queue, stored, 1)
      end
    elseif stored then
      queue.first, queue.last, queue.waiting, queue.mode, queue.taken, queue.limits =
        cmsgpack.unpack(stored)
    end
    queues[field] = queue
    return queue
  end

  local function touch(queue)
    -- Until `store`, the field is neither free nor a lone ticket.
    queue.changed, written[queue.field] = true, ''
    if queue.lone then queue.lone.changed = true end
  end

  local function unlink(queue, id)
    local it = node(id)
    touch(queue)
    if it.ahead then edit(it.ahead).behind = it.behind else queue.first = it.behind end
    if it.behind then edit(it.behind).ahead = it.ahead else queue.last = it.ahead end
    if queue.waiting == id then queue.waiting = it.behind end
    if it.granted then count(queue, it.ticket, -1) end
    nodes[id], written[id] = false, false
  end

  -- Grants the waiters that fit. What it has no budget for is left to the sweep.
  local function advance(queue)
    while queue.waiting and fits(queue, node(queue.waiting).ticket) do
      local id = queue.waiting
      if budget == 0 then
        unfinished[queue.field] = true
        return
      end
      budget = budget - 1
      if owner(id) then
        local it = edit(id)
        touch(queue)
        it.granted, queue.waiting = true, it.behind
        count(queue, it.ticket, 1)
        tell(id, 'g')
      else
        unlink(queue, id)
      end
    end
  end

  -- Goes on with the queues that earlier calls had no budget for, and says whether there were any.
  local function resume()
    local backlog = read('backlog')
    if not backlog then return false end
    written.backlog = false
    for field in pairs(cmsgpack.unpack(backlog)) do advance(open(field)) end
    return true
  end

  -- Clears the dead out of the way of the first live waiter, without waiting for the sweep.
  local function unblock(queue)
    local id = queue.first
    while id and budget > 0 do
      local it = node(id)
      budget = budget - 1
      if not owner(id) then unlink(queue, id) elseif not it.granted then break end
      id = it.behind
    end
    advance(queue)
  end

  local function is_free_for(queue, ticket)
    if not queue.waiting and fits(queue, ticket) then return true end
    if shard.passes == 0 then return false end
    unblock(queue)
    return not queue.waiting and fits(queue, ticket)
  end

  local function append(queue, ticket, granted)
    local id, ahead = sub(ticket, 1, TICKET_BYTES), queue.last
    touch(queue)
    nodes[id] = {
      field = queue.field, ahead = ahead, behind = false, granted = granted, ticket = ticket,
      changed = true,
    }
    if ahead then edit(ahead).behind = id else queue.first = id end
    queue.last = id
    if granted then count(queue, ticket, 1) else queue.waiting = queue.waiting or id end
    return ahead
  end

  local function store()
    if next(unfinished) then
      local backlog = read('backlog')
      for field in pairs(backlog and cmsgpack.unpack(backlog) or {}) do unfinished[field] = true end
      written.backlog = cmsgpack.pack(unfinished)
      shard.passes, shard.changed = math.max(shard.passes, 1), true
    end
    for field, it in pairs(queues) do
      if it.changed then
        written[field] = it.first
          and cmsgpack.pack(it.first, it.last, it.waiting, it.mode, it.taken, it.limits)
      end
    end
    for id, it in pairs(nodes) do
      if it and it.changed then
        written[id] = cmsgpack.pack(it.field, it.ahead, it.behind, it.granted, it.ticket)
      end
    end
  end

  return {
    owner = owner, tell = tell, node = node, edit = edit, open = open,
    unlink = unlink, advance = advance, unblock = unblock, is_free_for = is_free_for,
    resume = resume, append = append, store = store,
  }
end

