-- One batch. A name that nobody else wants costs no call of its own and one concatenation.
--
-- ARGV: heard, sequence, number of leaves, session, then the queue of each leave and join, then the
-- id of each leave and the ticket of each join.
-- Reply: the report, and then a note for each join that is not granted (see reply.rs).

local WAITS_AT, NOBODY = 35, '\0\0\0\0\0\0\0\0'
local sequence, leaves, items = tonumber(ARGV[2]), tonumber(ARGV[3]), (#ARGV - 4) / 2
local found = call('HMGET', key, 'meta', 'watches', unpack(ARGV, 4, 4 + items))
load(found[1])
watches = found[2]

-- Leaves alone need no check. Whatever Redis may have lost came after all that it still has, so it
-- was never ahead of a waiter that they let in.
if items > leaves then verify() end
local own = caller(ARGV[4], tonumber(ARGV[1]), found[3])

local lists
local notes = ''

-- `ahead` is worth telling only if it is the caller's own ticket.
local function note(item, what, ahead)
  if ahead and sub(ahead, 1, SESSION_BYTES) == ARGV[4] then what = 'f' else ahead = NOBODY end
  notes = notes .. pack('>I2c1c8', item - leaves - 1, what, sub(ahead, -8))
end

if sequence <= own.sequence then
  lists = linked_queues()
  for i = leaves + 1, items do
    lists.open(ARGV[4 + i], found[3 + i])
    local it = lists.node(sub(ARGV[4 + items + i], 1, TICKET_BYTES))
    if not it then note(i, 'r') elseif not it.granted then note(i, 'q', it.ahead) end
  end
else
  local tickets, position = own.tickets, nil
  own.sequence = sequence
  if items > leaves then
    shard.position, shard.changed = math.max(shard.position + 1, now), true
    own.position, position = shard.position, pack('>d', shard.position)
  end

  for i = 1, items do
    local field, operand = ARGV[4 + i], ARGV[4 + items + i]
    local stored = written[field]
    if stored == nil then stored = found[3 + i] end

    if i > leaves and not stored then
      written[field], tickets = operand .. position, tickets + 1
    elseif i > leaves then
      lists = lists or linked_queues()
      local queue = lists.open(field, stored)
      local granted = lists.is_free_for(queue, operand)
      if granted or string.byte(operand, WAITS_AT) == 1 then
        local ahead = lists.append(queue, operand .. position, granted)
        if not granted then note(i, 'q', ahead) end
        tickets = tickets + 1
      else
        note(i, 'b')
      end
    elseif stored and sub(stored, 1, TICKET_BYTES) == operand then
      written[field], tickets = false, tickets - 1
    elseif stored and sub(stored, 1, 1) ~= 's' then
      lists = lists or linked_queues()
      if lists.node(operand) then
        local queue = lists.open(field, stored)
        lists.unlink(queue, operand)
        lists.advance(queue)
        tickets = tickets - 1
      end
    end
  end
  own.tickets = tickets
  if lists then lists.store() end
end

save()
return report(own) .. notes
