"""Where today's answer differs from the frozen one on purpose."""


def corrected(answer):
    return answer["json"]
