-- The nodes that the game lacks, and changes that keep a scene as Python knows it.

minetest.register_node("crossview:emerald_ore", {
	tiles = {"default_stone.png^(default_mineral_diamond.png^[multiply:#30f030)"},
	groups = {cracky = 3},
})

-- Low enough to see over and, like a fence, too high to jump.
minetest.register_node("crossview:low_wall", {
	tiles = {"default_cobble.png"},
	collision_box = {type = "fixed", fixed = {-0.5, -0.5, -0.5, 0.5, 1.25, 0.5}},
})

-- A reset waits for the picture to stop changing.
minetest.override_item("default:water_source", {tiles = {"default_water.png"}})
minetest.override_item("default:lava_source", {tiles = {"default_lava.png"}})

local DIGGABLE = {
	["crossview:emerald_ore"] = true,
	["default:stone_with_coal"] = true,
	["default:aspen_tree"] = true,
}

minetest.register_on_mods_loaded(function()
	for name, definition in pairs(minetest.registered_nodes) do
		if name ~= "air" and name ~= "ignore" then
			local groups = table.copy(definition.groups)
			if not DIGGABLE[name] then
				-- Masks are projected from the scene as built, so nothing else may be dug or fall.
				for _, group in ipairs({"cracky", "crumbly", "choppy", "snappy", "falling_node",
						"oddly_breakable_by_hand", "dig_immediate"}) do
					groups[group] = nil
				end
			end
			-- The client skips map blocks whose corners are behind nodes that stop light.
			minetest.override_item(name, {groups = groups, paramtype = "light"})
		end
	end
end)
