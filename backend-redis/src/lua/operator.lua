-- What needs no session. ARGV is the operation and then its arguments.

-- How many fields one page of a listing looks at, and how many more tickets it may hold.
local PAGE, PAGE_TICKETS = 300, 1000
-- Longer than the engine lets one watch last.
local WATCH = 5e6
-- Every batch searches the watches, so past this size observers are left to look again by timer.
local WATCHES_BYTES = 16384
-- The rank and position at the end of a ticket.
local TOKEN_BYTES = 10

local lists = linked_queues()
local operations = {}

-- A shard that is not whole is about to be reset, so it reads as empty.
local function is_readable()
  if not is_whole() then return false end
  expire_sessions()
  return true
end

-- Returns a function that reads a queue's live tickets into a page, and the page: the clients by
-- session, and for each queue its field, its tickets, and the ticket to go on from.
local function new_page()
  local clients, queues, known, room = {}, {}, {}, PAGE_TICKETS
  local function add(field, stored, from)
    local first, tickets = lists.open(field, stored).first, {}
    local id = from or first
    if from and not lists.node(from) then error({ err = 'TRYAGAIN the queue moved on' }) end
    while id and (room > 0 or id == first) do
      local it, owner = lists.node(id), sub(id, 1, SESSION_BYTES)
      if session(owner) then
        tickets[#tickets + 1] = it.ticket
        if not known[owner] then
          known[owner], clients[#clients + 1] = true, { owner, read('c' .. owner) }
        end
      end
      id, room = it.behind, room - 1
    end
    queues[#queues + 1] = { field, tickets, id }
  end
  return add, { clients, queues }
end

function operations.status(field, from)
  local add, page = new_page()
  if is_readable() then
    add(field, nil, from)
    save()
  end
  return page
end

function operations.list(pattern, cursor)
  local add, page = new_page()
  if not is_readable() then return { '0', page } end
  local scan = call('HSCAN', key, cursor, 'MATCH', pattern, 'COUNT', PAGE)
  for at = 1, #scan[2], 2 do add(scan[2][at], scan[2][at + 1]) end
  save()
  return { scan[1], page }
end

-- Has changes to a queue published for a while, and returns its status.
function operations.watch(field)
  if is_whole() and #(watches or '') < WATCHES_BYTES then
    local all = watches and cmsgpack.unpack(watches) or {}
    all[field] = now + WATCH
    written.watches = cmsgpack.pack(all)
  end
  return operations.status(field)
end

function operations.force(field)
  if not is_readable() then return 0 end
  local queue, removed = lists.open(field), 0
  while queue.first and queue.first ~= queue.waiting do
    local id = queue.first
    local owner = lists.owner(id)
    if owner then
      owner.tickets, removed = owner.tickets - 1, removed + 1
      lists.tell(id, 'r')
    end
    lists.unlink(queue, id)
  end
  lists.advance(queue)
  lists.store()
  save()
  return removed
end

-- For Redlock: gives the ticket with token `own` the token `agreed`, and keeps later positions above
-- that. Returns whether there is such a ticket. It has only just joined, so it is near the back.
local function stamp(field, own, agreed)
  local queue = lists.open(field)
  local id = queue.last
  while id and sub(lists.node(id).ticket, -TOKEN_BYTES) ~= own do id = lists.node(id).ahead end
  if not id then return 0 end
  local ticket = sub(lists.node(id).ticket, 1, -TOKEN_BYTES - 1) .. agreed
  if queue.lone then written[field] = ticket else lists.edit(id).ticket = ticket end
  local _, position = parse('>I2d', agreed)
  shard.position, shard.changed = math.max(shard.position, position), true
  return 1
end

function operations.stamp(...)
  verify()
  local operands, found = { ... }, {}
  for at = 1, #operands, 3 do found[#found + 1] = stamp(unpack(operands, at, at + 2)) end
  lists.store()
  save()
  return found
end

function operations.clients(grace)
  verify_past(grace)
  local clients, roster = {}, read('roster') or ''
  for at = 1, #roster, MEMBER_BYTES do
    clients[#clients + 1] = read('c' .. parse(MEMBER, roster, at))
  end
  return clients
end

function operations.frontier(grace)
  verify_past(grace)
  return { shard.position, now }
end

function operations.record()
  return read('record')
end

function operations.swap_record(new, old)
  verify()
  if read('record') ~= (old or false) then return 0 end
  written.record = new
  save()
  return 1
end

