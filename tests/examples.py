"""Simulators and models as users would write them, sound and flawed."""

import os
import signal

import numpy as np

from raycascade.api.banks import Bank
from raycascade.banks import production
from raycascade.banks.manifest import BankSpec
from raycascade.banks.writer import open_writer
from raycascade.sims.requests import make_world


def small_bank(folder, env, states, first_seed=0, shard_size=10, **settings):
    """Built in this process."""
    world, given = make_world(env, settings, "a test")
    sizes = {"states": states, "first_seed": first_seed, "shard_size": shard_size}
    spec = BankSpec(world=world, encode="none", encoder=None, **sizes)
    with open_writer(folder, spec, given) as writer:
        for index in writer.pending:
            draft = production.simulate(world.simulator(), spec, index, writer.given(index))
            writer.add(production.pack(draft))
        writer.finish()
    return Bank(folder)


def glide(state, actions, drag=0.9):
    """(..., 4) and (..., steps, 2) -> (..., 4)."""
    position, velocity = state[..., :2], state[..., 2:]
    for action in np.moveaxis(actions, -2, 0):
        velocity = drag * velocity + 0.1 * action
        position = position + velocity
    return np.concatenate(np.broadcast_arrays(position, velocity), axis=-1)


class Puck:
    action_low, action_high = (-1, -1), (1, 1)

    def reset(self, seed):
        self.place(np.r_[np.random.default_rng(seed).uniform(-1, 1, 2), 0, 0])

    def place(self, state):
        self.now = state

    def step(self, action):
        self.now = glide(self.now, action[None])

    def state(self):
        return self.now

    def agent(self):
        return self.now[:2], self.now[2:]

    def render(self):
        frame = np.zeros((16, 16, 3), np.uint8)
        frame[tuple(np.clip(8 + 2 * self.now[:2], 0, 15).astype(int))] = 255
        return frame


class Restoring(Puck):
    def save(self):
        return self.now.copy()

    def restore(self, saved):
        self.now = saved.copy()


class ForgetsVelocity(Restoring):
    def restore(self, saved):
        self.now = saved * (1, 1, 0, 0)


class WarmsUp(Restoring):
    """Its third step since a reset is stronger, and a restore does not wind the count back."""

    def reset(self, seed):
        super().reset(seed)
        self.steps = 0

    def step(self, action):
        self.steps += 1
        super().step(action * (2 if self.steps == 3 else 1))


class Wears(Puck):
    """A count of its own that survives a reset."""

    steps = 0

    def step(self, action):
        self.steps += 1
        super().step(action * (1 if self.steps < 100 else 0.5))


class Unseeded(Puck):
    def reset(self, seed):
        super().reset(None)


class Numb(Puck):
    def step(self, action):
        pass


class Glider:
    """Exact for the puck at its own drag."""

    def __init__(self, drag=0.9):
        self.drag = np.array(drag)

    def predict(self, query):
        return glide(query.state[:, None], query.actions, self.drag)


class Scoring(Glider):
    def score(self, query, tasks):
        return tasks.losses(self.predict(query))


class Faulty(Glider):
    def __init__(self, fault, seed):
        super().__init__()
        self.fault, self.seed = fault, seed

    def predict(self, query):
        predicted, hit = super().predict(query), query.seeds == self.seed
        if hit.any() and self.fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if hit.any() and self.fault == "raise":
            raise KeyError("pixels")
        if hit.any() and self.fault == "shape":
            return predicted[:, 1:]
        predicted[hit] = np.nan
        return predicted


def speed(consequences, start, goal, wanted=0.0):
    return abs(np.linalg.norm(consequences[..., 2:], axis=-1) - wanted)


def fan(state, rng, count=3):
    return np.clip(rng.normal(-state[:2], 0.3, (count, 4, 2)), -1, 1)
