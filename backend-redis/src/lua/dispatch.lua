-- The end of a script that has a table of operations.

local found = call('HMGET', key, 'meta', 'watches')
load(found[1])
watches = found[2]
return operations[ARGV[1]](unpack(ARGV, 2))
