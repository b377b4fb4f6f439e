"""While `adaptive` does lastingly worse than the last value, as under a model for another feed, it answers with that.

It goes on learning meanwhile, and its own answers return once they have made up what they lost.
"""

from throughput_core.cadence import OFF_CADENCE
from throughput_core.jit import Record, inline

STATE = ("arrears", "usual_error", "is_fallen_back")  # The first is a cumulative sum, in units of the second.

_LIMIT, _MOST_ARREARS, _MOST_FROM_ONE = 60.0, 120.0, 5.0
_MOST_OFF_CADENCE = 3000.0  # Or each good spell would bring it back, in time for the next bad one.
_MEMORY = 0.002
_HANDICAP = 0.02


@inline
def learn(fleet: Record, own_error: float, last_error: float, steps: float) -> None:
    """`steps` is the sample's gap, in steps of the model's cadence."""
    mean = (own_error + last_error) / 2
    fleet.usual_error += (_MEMORY if fleet.usual_error else 1.0) * (mean - fleet.usual_error)
    if fleet.usual_error > 0:
        loss = min((own_error - last_error) / fleet.usual_error, _MOST_FROM_ONE)
        most = _MOST_ARREARS
        if steps > OFF_CADENCE or 0 < steps < 1 / OFF_CADENCE:  # Here it must earn its place, and soon.
            loss, most = OFF_CADENCE * (loss + _HANDICAP), _MOST_OFF_CADENCE
        fleet.arrears = min(max(fleet.arrears + loss, 0.0), most)
        fleet.is_fallen_back = fleet.arrears > (0 if fleet.is_fallen_back else _LIMIT)
