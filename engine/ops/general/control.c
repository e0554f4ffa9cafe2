#include "engine/ops/general/control.h"

const OpDef control_ops[] = {
    {"If", 1, MANY, MANY, .variant = &(const ControlKind){CONTROL_IF}},
    {"Loop", 0, MANY, MANY, .variant = &(const ControlKind){CONTROL_LOOP}},
    {"Scan", 0, MANY, MANY, .variant = &(const ControlKind){CONTROL_SCAN}},
    {"SequenceMap", 1, MANY, MANY, .variant = &(const ControlKind){CONTROL_MAP}},
    {0},
};
