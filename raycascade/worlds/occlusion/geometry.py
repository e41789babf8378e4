"""The paddle world's measures: a unit square with y upward. Speeds are per frame."""

RADIUS, SPEED = 0.08, 0.022
HALF_PADDLE, PADDLE_HEIGHT, PADDLE_SPEED = 0.08, 0.045, 0.030
LOW, HIGH = 0.08, 0.92
"""The limits of the ball's centre, and of the paddle's."""
CONTACT_HEIGHT = PADDLE_HEIGHT + RADIUS
LEFT, STAY, RIGHT = range(3)
ACTIONS = 3

STATE_SIZE = 7
X, Y, VX, VY, PADDLE, PADDLE_VELOCITY, CONTACT = range(STATE_SIZE)

FRAME_SIZE = 64
BACKGROUND_COLOUR, PADDLE_COLOUR = (18.0, 18.0, 22.0), (70.0, 150.0, 235.0)
BALL_COLOUR, BAND_COLOUR = (235.0, 90.0, 70.0), (95.0, 110.0, 130.0)

Band = tuple[float, float]
"""The heights of its lower and upper edge."""
BAND: Band = (0.13, 0.63)
