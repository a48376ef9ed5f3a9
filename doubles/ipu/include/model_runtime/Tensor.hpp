// Callers include this with ModelRunner.hpp; nothing in it is used.
#pragma once
