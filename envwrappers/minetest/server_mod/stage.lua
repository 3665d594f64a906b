-- Builds scenes and places the player.

local LOW, HIGH, BLOCK = vector.new(-32, 0, -32), vector.new(31, 15, 31), 16
local EVEN_LIGHT = 0xEE -- 14 of 15 by day and by night, so that caves and houses are lit too.
local stage = {}

local function each_block(visit)
	for x = LOW.x, HIGH.x, BLOCK do
		for z = LOW.z, HIGH.z, BLOCK do
			visit(vector.new(x, LOW.y, z))
		end
	end
end

function stage.prepare(player, when_ready)
	player:set_physics_override({gravity = 0}) -- There is no ground yet.
	player:hud_set_hotbar_itemcount(9)
	player:hud_set_hotbar_image("")
	player:hud_set_flags({wielditem = false}) -- It would cover what a mask says is visible.
	player:set_sky({type = "plain", base_color = "#9cc4f4", clouds = false})
	minetest.emerge_area(LOW, HIGH, function(_, _, remaining)
		if remaining == 0 then
			when_ready()
		end
	end)
end

local function write_boxes(boxes, scene_number)
	local map = minetest.get_voxel_manip(LOW, HIGH)
	local area = VoxelArea:new({MinEdge = LOW, MaxEdge = HIGH})
	local content, param2, light = {}, {}, {}
	for index = 1, area:getVolume() do
		content[index], param2[index], light[index] = minetest.CONTENT_AIR, 0, EVEN_LIGHT
	end
	for _, box in ipairs(boxes) do
		local id = minetest.get_content_id(box.node)
		for index in area:iter(box.low[1], box.low[2], box.low[3], unpack(box.high)) do
			content[index], param2[index] = id, box.facing
		end
	end
	each_block(function(corner)
		param2[area:indexp(corner)] = scene_number -- The client mod waits for these.
	end)
	map:set_data(content)
	map:set_param2_data(param2)
	map:set_light_data(light)
	map:write_to_map(false)
end

function stage.build(player, command)
	for _, object in ipairs(minetest.get_objects_in_area(LOW, HIGH)) do
		if not object:is_player() then
			object:remove()
		end
	end
	for _, position in ipairs(minetest.find_nodes_with_meta(LOW, HIGH)) do
		minetest.get_meta(position):from_table(nil) -- A door remembers there that it is open.
	end
	write_boxes(command.boxes, command.number)
	-- Left alone, the server sends only the blocks that the player faces. Until its next step it
	-- would refuse to send these, taking the client's copies for current.
	minetest.after(0, each_block, function(corner)
		player:send_mapblock(vector.divide(corner, BLOCK))
	end)
	player:get_inventory():set_list("main", command.hotbar)
	player:get_inventory():set_list("craft", {})
end

function stage.place(player, command)
	minetest.close_formspec(player:get_player_name(), "")
	player:set_physics_override({gravity = 1})
	player:set_eye_offset(vector.new(0, 10 * command.lift, 0), vector.zero()) -- Tenths of a node.
	player:set_pos(vector.new(command.x, command.y, command.z))
	player:set_look_horizontal(-math.rad(command.yaw))
	player:set_look_vertical(math.rad(command.pitch))
end

return stage
