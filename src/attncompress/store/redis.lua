-- Every operation of the Redis store. Redis runs a script as a whole, so each is atomic.
--
-- Under the prefix, with OWNER a digest and ID short for OWNER:CONVERSATION:
--   format              the format version
--   data:ID             hash: all of a conversation's records and blobs. Only this holds text; Redis expires it.
--   fields:ID           set: the fields of that hash, so that the indexes can be cleared once it is gone
--   spine:OWNER:SPINE   hash: variant -> ID
--   blob:OWNER:KEY      sorted set: IDs, by when they last saved this blob
--   used, expires       sorted sets: IDs, by time
--   sizes               hash: ID -> bytes, and their total
--
-- A spine is a record's action hash, and a variant is its key. In data:ID, a record's field starts with "r" and a
-- blob's with "b".

local operation = ARGV[1]
local prefix = ARGV[2]
local format = ARGV[3]
local owner = ARGV[4]
local now = tonumber(ARGV[5])
local FIRST = 6 -- the position of the operation's own arguments
local ENTRY_BYTES = 400 -- what Redis spends on a field and its index entries
local EXPIRED_PER_SAVE = 20
local RENEW_SECONDS = 1

local call = redis.call
local USED = prefix .. "used"
local EXPIRES = prefix .. "expires"
local SIZES = prefix .. "sizes"

local function data(id) return prefix .. "data:" .. id end
local function fields(id) return prefix .. "fields:" .. id end
local function spine_index(of, spine) return prefix .. "spine:" .. of .. ":" .. spine end
local function blob_index(of, key) return prefix .. "blob:" .. of .. ":" .. key end
local function record_field(spine, variant) return "r" .. spine .. "\0" .. variant end
local function total() return tonumber(call("HGET", SIZES, "total") or 0) end

local function grow(id, bytes)
  if bytes ~= 0 then
    call("HINCRBY", SIZES, id, bytes)
    call("HINCRBY", SIZES, "total", bytes)
  end
end

-- Delete a conversation and its entries in the indexes.
local function forget(id)
  local of = id:match("^[^:]*")
  for _, field in ipairs(call("SMEMBERS", fields(id))) do
    local spine, variant = field:match("^r(%Z*)%z(.*)$")
    if not spine then
      call("ZREM", blob_index(of, field:sub(2)), id)
    elseif call("HGET", spine_index(of, spine), variant) == id then
      call("HDEL", spine_index(of, spine), variant)
    end
  end
  grow(id, -tonumber(call("HGET", SIZES, id) or 0))
  call("HDEL", SIZES, id)
  call("ZREM", USED, id)
  call("ZREM", EXPIRES, id)
  call("UNLINK", data(id), fields(id))
end

-- Clear the indexes of a few conversations whose data Redis has expired.
local function forget_expired()
  for _, id in ipairs(call("ZRANGEBYSCORE", EXPIRES, "-inf", now, "LIMIT", 0, EXPIRED_PER_SAVE)) do
    if call("EXISTS", data(id)) == 0 then forget(id) end
  end
end

local function renew(id, lifetime)
  call("ZADD", USED, now, id)
  call("ZADD", EXPIRES, now + lifetime, id)
  call("HSET", data(id), "lifetime", lifetime)
  call("PEXPIRE", data(id), string.format("%.0f", lifetime * 1000))
end

local function drop(id, field)
  local length = call("HSTRLEN", data(id), field)
  if call("HDEL", data(id), field) == 1 then grow(id, -(length + ENTRY_BYTES)) end
end

local function put(id, field, value)
  drop(id, field)
  call("HSET", data(id), field, value)
  call("SADD", fields(id), field)
  grow(id, #value + ENTRY_BYTES)
end

-- Evict other conversations that have been idle for `idle` seconds until `bytes` more fit. False if they cannot fit.
local function make_room(id, bytes, limit, idle)
  if bytes + tonumber(call("HGET", SIZES, id) or 0) > limit then return false end
  while total() + bytes > limit do
    local oldest = call("ZRANGEBYSCORE", USED, "-inf", now - idle, "LIMIT", 0, 2)
    local victim = oldest[1]
    if victim == id then victim = oldest[2] end
    if not victim then return false end
    forget(victim)
  end
  return true
end

-- A record as the caller gets it: spine, variant, conversation and body. False if it is gone.
local function described(id, spine, variant)
  local body = call("HGET", data(id), record_field(spine, variant))
  return body and { spine, variant, id:sub(#owner + 2), body }
end

local operations = {}

function operations.records()
  local found = {}
  for i = FIRST, #ARGV do
    local variants = call("HGETALL", spine_index(owner, ARGV[i]))
    for j = 1, #variants, 2 do
      found[#found + 1] = described(variants[j + 1], ARGV[i], variants[j]) or nil
    end
  end
  return found
end

-- After the fixed arguments come, for each blob, its key and either "-" or "+" and its data. The caller first
-- sends no data, and is told which blobs the conversation lacks.
function operations.save()
  local spine, variant, conversation, body, replace, lifetime, limit, idle = unpack(ARGV, FIRST, FIRST + 7)
  local id = owner .. ":" .. conversation
  local field = record_field(spine, variant)
  local first_blob = FIRST + 8
  local holder = call("HGET", spine_index(owner, spine), variant)
  local standing = holder and described(holder, spine, variant)
  if standing and replace == "0" and (holder ~= id or standing[4] ~= body) then
    renew(holder, tonumber(lifetime))
    return { "standing", standing }
  end

  local missing = {} -- the keys of the blobs that are needed and were not sent
  local new = {}
  local bytes = #body + ENTRY_BYTES -- by how much the store will grow
  if standing then bytes = #body - #standing[4] end
  for i = first_blob, #ARGV, 2 do
    if call("HEXISTS", data(id), "b" .. ARGV[i]) == 0 then
      if ARGV[i + 1] == "-" then missing[#missing + 1] = ARGV[i] end
      new[ARGV[i]] = ARGV[i + 1]:sub(2)
      bytes = bytes + #new[ARGV[i]] + ENTRY_BYTES
    end
  end
  if #missing > 0 then return { "missing", missing } end

  -- A Redis that is out of memory refuses a script only at its first write, and only one that may add data.
  call("SET", prefix .. "format", format)
  forget_expired()
  if call("EXISTS", data(id)) == 0 then forget(id) end
  if not make_room(id, bytes, tonumber(limit), tonumber(idle)) then return { "full", {} } end

  if standing then drop(holder, field) end
  put(id, field, body)
  call("HSET", data(id), "latest", field)
  renew(id, tonumber(lifetime))
  call("HSET", spine_index(owner, spine), variant, id)
  for key, blob in pairs(new) do put(id, "b" .. key, blob) end
  for i = first_blob, #ARGV, 2 do call("ZADD", blob_index(owner, ARGV[i]), now, id) end
  return { "saved", {} }
end

-- The conversation that saved this blob last and still has it, and the blob.
local function latest_holder(key)
  for rank = 0, call("ZCARD", blob_index(owner, key)) - 1 do
    local id = call("ZREVRANGE", blob_index(owner, key), rank, rank)[1]
    local blob = call("HGET", data(id), "b" .. key)
    if blob then return id, blob end
  end
end

function operations.blobs()
  local found = {}
  for i = FIRST, #ARGV do
    local id, blob = latest_holder(ARGV[i])
    if id then
      found[#found + 1] = { ARGV[i], blob }
      if tonumber(call("ZSCORE", USED, id) or 0) < now - RENEW_SECONDS then
        -- A Redis that refuses writes can still give text back.
        pcall(renew, id, tonumber(call("HGET", data(id), "lifetime")))
      end
    end
  end
  return found
end

function operations.latest()
  local id = owner .. ":" .. ARGV[FIRST]
  local field = call("HGET", data(id), "latest")
  return { field and described(id, field:match("^r(%Z*)%z(.*)$")) or nil }
end

function operations.size()
  pcall(forget_expired)
  return total()
end

local stored = call("GET", prefix .. "format")
-- Format 1 differs only in what its records lack. The first save raises the number.
if stored and stored ~= format and stored ~= "1" then
  return redis.error_reply("FORMAT " .. stored)
end
return operations[operation]()
