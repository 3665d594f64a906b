-- Writes the client's state into the top row of each frame, so that a captured picture and its
-- pose cannot be out of step. stamp.py reads it, and has the layout.

local DIGITS = 6 -- Octal digits in a field. Each is one pixel, with a bit per channel.
local ARENA_HALF_WIDTH, BLOCK = 32, 16
local pixels, shown, frame = {}, {}, 0
local first_slot

local function colour(digit)
	local function channel(weight)
		return math.floor(digit / weight) % 2 * 255
	end
	local paint = "[combine:1x1^[noalpha^[colorize:#%02x%02x%02x:255"
	return paint:format(channel(4), channel(2), channel(1))
end

-- The server numbers each scene in a buried node of every map block. 0 means "still arriving".
local function scene_number()
	local number
	for x = -ARENA_HALF_WIDTH, ARENA_HALF_WIDTH - 1, BLOCK do
		for z = -ARENA_HALF_WIDTH, ARENA_HALF_WIDTH - 1, BLOCK do
			local node = minetest.get_node_or_nil({x = x, y = 0, z = z})
			if not node or (number and node.param2 ~= number) then
				return 0
			end
			number = node.param2
		end
	end
	return number
end

local function stamp_digits(player, camera)
	local position = player:get_pos()
	local fields = {
		frame,
		scene_number() * 16 + player:get_wield_index() - first_slot + 1,
		(position.x + 128) * 1000,
		(position.y + 128) * 1000,
		(position.z + 128) * 1000,
		(90 - math.deg(camera:get_look_vertical())) * 100,
		(90 - math.deg(camera:get_look_horizontal())) % 360 * 100,
	}
	local digits, checksum = {}, 1
	local function append(value)
		for digit in ("%06o"):format(value % 8 ^ DIGITS):gmatch(".") do
			digits[#digits + 1] = tonumber(digit)
		end
	end
	for _, field in ipairs(fields) do
		local whole = math.floor(field + 0.5) % 8 ^ DIGITS
		append(whole)
		checksum = checksum + whole
	end
	append(checksum)
	return digits
end

-- Each digit goes in both top corners: an item dragged in the inventory can cover one.
local function add_pixels(player, index)
	local width = tonumber(minetest.settings:get("screen_w"))
	local height = tonumber(minetest.settings:get("screen_h"))
	local ids = {}
	for copy, x in ipairs({index - 1, width - index}) do
		ids[copy] = player:hud_add({
			hud_elem_type = "image",
			position = {x = x / width, y = 0},
			alignment = {x = 1, y = 1},
			scale = {x = -125 / width, y = -125 / height}, -- Per cent of the screen, rounded down.
			text = colour(0),
		})
	end
	return ids
end

minetest.register_globalstep(function()
	local player, camera = minetest.localplayer, minetest.camera
	if not player or not camera then
		return
	end
	frame = frame + 1
	first_slot = first_slot or player:get_wield_index() -- 5.6 counts from 0, whatever its manual says.
	for index, digit in ipairs(stamp_digits(player, camera)) do
		pixels[index] = pixels[index] or add_pixels(player, index)
		if shown[index] ~= digit then
			shown[index] = digit
			for _, id in ipairs(pixels[index]) do
				player:hud_change(id, "text", colour(digit))
			end
		end
	end
end)

minetest.register_on_receiving_chat_message(function()
	return true -- Keeps text out of the picture.
end)
