from jointseg.owners import Owners


def alone(rows):
    """A tensor's rows, and their owners when all are one frame's."""
    return rows, Owners.of([len(rows)], rows.device)
