"""The original's interface, rules and traps, without its waits."""

import json
import math

import gym
import numpy as np
from unrealcv.api import UnrealCv_API
from unrealcv.launcher import RunUnreal

VIEWPORTS = [[0, 0, 0], [0, 30, 0], [0, -30, 0]]
CALLS = ["set_standup", "set_jump", "set_crouch", "carry_body", "drop_body", "set_open_door 1"]


class Characters(UnrealCv_API):
    def set_move_bp(self, player, params, return_cmd):
        assert return_cmd
        return "vbp {} set_move {} {}".format(player, *params)

    def set_appearance(self, player, id):
        self.client.request(f"vbp {player} set_app {id}", -1)


class Rescue(gym.Env):
    injured_agent, stretcher, ambulance = "victim", "stretcher", "ambulance"
    injured_player_pose = rescue_pose = agent_pose = ambulance_pose = None
    protagonist_id = 0
    launched = offscreen_rendering = False

    def __init__(self, file, action_type, observation_type, reset_type, resolution=(160, 160)):
        settings = json.loads(file.read_text())
        self.env_name = settings["env_name"]
        self.ue_binary = RunUnreal(settings["env_bin"], self.env_name)
        self.action_type, self.observation_type = action_type, observation_type
        self.resolution = resolution
        self.player_list = ["BP_Character_2", "passer_by"]
        self.info = {}

    def seed(self, seed):
        np.random.seed(seed)

    def reset(self):
        if not self.launched:
            ip, port = self.ue_binary.start(
                resolution=self.resolution, offscreen=self.offscreen_rendering
            )
            self.unrealcv = Characters(port, ip, self.resolution)
            self.unrealcv.set_map(self.env_name)
            self.launched = True
        stale_image = self._look()
        del self.player_list[1:]
        self.unrealcv.client.request(f"vbp {self.player_list[0]} drop_body", -1)
        for name, pose in [
            (self.player_list[0], self.agent_pose),
            (self.injured_agent, self.injured_player_pose),
            (self.stretcher, self.rescue_pose),
            (self.ambulance, self.ambulance_pose),
        ]:
            self.unrealcv.set_obj_location(name, pose[:3])
            self.unrealcv.set_obj_rotation(name, pose[3:])
        self.unrealcv.set_obj_color(self.injured_agent, np.random.randint(100, 255, 3))
        self.info.update(picked=False, termination=False)
        self._was_picked = False
        return stale_image, self.info

    def step(self, actions):
        [(move, viewport, interaction)] = actions
        player = self.player_list[0]
        roll, pitch, yaw = VIEWPORTS[viewport] if isinstance(viewport, int) else viewport
        call = CALLS[0 if interaction == 1 and self.info["picked"] else interaction]
        move = np.clip(move, [-30, -100], [30, 100])
        commands = [
            self.unrealcv.set_move_bp(player, move, return_cmd=True),
            f"vbp {player} set_cam 20 0 0 {roll} {pitch} {yaw}",
            f"vbp {player} {call}",
        ]
        self.unrealcv.batch_cmd(commands, None)
        image = self._look()
        said = self.unrealcv.client.request(f"vbp {self.injured_agent} is_picked")
        picked = True if "1" in said else False if "0" in said else None
        reward = 0.5 if picked and not self._was_picked else 0
        self._was_picked = self._was_picked or picked
        victim = self.unrealcv.get_obj_location(self.injured_agent)
        if not picked and math.dist(victim, self.rescue_pose[:3]) < 200:
            reward, self.info["termination"] = 0.5, True
        self.info.update(picked=picked, Pose=self.obj_poses, Reward=reward)
        return image, reward, self.info["termination"], False, self.info

    def close(self):
        self.unrealcv.client.disconnect()
        self.ue_binary.close()
        self.launched = False

    def _look(self):
        self.obj_poses = [self.unrealcv.get_obj_pose(name) for name in self.player_list]
        modes = ["lit", "object_mask"] if self.observation_type == "ColorMask" else ["lit"]
        return self.unrealcv.get_image_multimodal(1, modes, ["bmp"] * len(modes))
