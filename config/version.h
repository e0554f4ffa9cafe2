#pragma once

#define BEAMD_VERSION "0.1.0"
