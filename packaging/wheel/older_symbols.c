/* Binds two functions to their older versions. Built on Debian 12, they alone would keep the wheel
 * from systems with glibc 2.34 and GCC 11, such as RHEL 9. */

/* The newer one only drops SVID's error handling. */
__asm__(".symver older_hypot, hypot@GLIBC_2.2.5");
double older_hypot(double x, double y);
double hypot(double x, double y) { return older_hypot(x, y); }

/* std::condition_variable::wait. The newer one only lets a cancelled thread unwind. */
#define WAIT "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
__asm__(".symver older_wait, " WAIT "@GLIBCXX_3.4.11");
void older_wait(void* condition, void* lock);
void condition_wait(void* condition, void* lock) __asm__(WAIT);
void condition_wait(void* condition, void* lock) { older_wait(condition, lock); }
