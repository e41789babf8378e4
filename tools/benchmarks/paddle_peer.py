"""The paddle world, written the plain way: one episode at a time, with a NumPy renderer."""

import math

import numpy as np

XS = (np.arange(64) + 0.5)[None] / 64
YS = XS.T[::-1]
COLOURS = np.array([(18, 18, 22), (70, 150, 235), (235, 90, 70), (95, 110, 130)], float)


class Paddle:
    def __init__(self, seed: int, band: tuple[float, float] = (0.13, 0.63)) -> None:
        rng = np.random.default_rng(seed)
        self.x, self.y = rng.uniform(0.08, 0.92), rng.uniform(0.175, 0.92)
        while True:
            heading = rng.uniform(0, 2 * math.pi)
            if abs(math.sin(heading)) > 0.25 and abs(math.cos(heading)) > 0.25:
                break
        self.vx, self.vy = 0.022 * math.cos(heading), 0.022 * math.sin(heading)
        self.paddle = rng.uniform(0.08, 0.92)
        self.cover = opacity(np.minimum(YS - band[0], band[1] - YS))

    def step(self, action: int) -> bool:
        """Whether the ball touched the paddle."""
        touched = False
        for _ in range(4):
            before = self.paddle
            self.paddle = min(max(before + (action - 1) * 0.03 / 4, 0.08), 0.92)
            self.x += self.vx / 4
            self.y += self.vy / 4
            self.walls()
            dx = self.x - min(max(self.x, self.paddle - 0.08), self.paddle + 0.08)
            dy = self.y - min(self.y, 0.045)
            if (distance := math.hypot(dx, dy)) < 0.08:
                self.bounce(dx / distance, dy / distance, 0.08 - distance, self.paddle - before)
                touched = True
        return touched

    def walls(self) -> None:
        if not 0.08 <= self.x <= 0.92:
            self.x, self.vx = (0.16 if self.x < 0.5 else 1.84) - self.x, -self.vx
        if not 0.08 <= self.y <= 0.92:
            self.y, self.vy = (0.16 if self.y < 0.5 else 1.84) - self.y, -self.vy

    def bounce(self, nx: float, ny: float, depth: float, paddle_move: float) -> None:
        self.x, self.y = self.x + depth * nx, self.y + depth * ny
        if (inward := self.vx * nx + self.vy * ny) < 0:
            self.vx, self.vy = self.vx - 2 * inward * nx, self.vy - 2 * inward * ny
        self.vx += 0.35 * 4 * paddle_move
        rise = max(abs(self.vy) / math.hypot(self.vx, self.vy), 0.15)
        self.vx = math.copysign(0.022 * math.sqrt(1 - rise**2), self.vx)
        self.vy = math.copysign(0.022 * rise, self.vy)
        self.walls()

    def render(self) -> np.ndarray:
        paddle = opacity(0.08 - abs(XS - self.paddle)) * opacity(np.minimum(YS, 0.045 - YS))
        ball = opacity(0.08 - np.sqrt((XS - self.x) ** 2 + (YS - self.y) ** 2))
        image = COLOURS[0]
        for alpha, colour in zip((paddle, ball, self.cover), COLOURS[1:], strict=True):
            image = image * (1 - alpha[..., None]) + colour * alpha[..., None]
        return image.round().astype(np.uint8)


def opacity(depth: np.ndarray) -> np.ndarray:
    return np.clip(0.5 + 64 * depth, 0, 1)
