/*
 * One boot of a host with a watchdog, its guest, its slot, the leader and the log.
 * The claim: once the guest has begun elsewhere, this host neither runs it nor lands a write.
 *
 * Any step of the loop at the bottom may be taken whenever its guard holds, or never. That is
 * how messages are lost or late, how reads hang and how processes stall. Only the watchdog is
 * bound to act. Where one choice is plainly the most dangerous, only that one is modelled.
 * Each WITHOUT_ switch takes out one precaution, or a part of one; test_watchdog.py runs them all.
 *
 * Assumed: clocks run at one rate; a deposed leader does nothing; a new leader knows when the log
 * may have lost its tail; the declared hosts stay the same; reads are not cached; a medium is not
 * cloned after its nonce was echoed.
 */

/* Times, in ticks. */
#ifndef LEASE
#define LEASE 2
#endif
#ifndef VALIDITY
#define VALIDITY 1
#endif
#ifndef WATCHDOG
#define WATCHDOG 1
#endif
#ifndef MARGIN
#define MARGIN 1
#endif
#define RESET_TIME (2 * WATCHDOG + MARGIN)

/* The other declared hosts. */
#ifndef OTHERS
#define OTHERS 2
#endif

/*
 * The five precautions, by number: 1. wait from what is certain; 2. poison stays; 3. one medium;
 * 4. the proof knows the terms; 5. a lost tail releases nobody. The rest follow them.
 */

/* 1. Poison is ordered, and the wait ends, only after the revocation is remembered. */
#ifdef WITHOUT_DURABLE_REVOCATION
#define REVOCATION_DURABLE true
#else
#define REVOCATION_DURABLE REMEMBERED(revocation)
#endif

/* 1. Poison counts from when it is on the medium. Without this, from when it is ordered. */
#ifdef WITHOUT_READ_BACK
#define POISON_COUNTS poison_ordered
#else
#define POISON_COUNTS POISONED
#endif

/* 2. Each boot's poison has its own sector. Without this, all boots share one. */
#ifdef WITHOUT_OWN_SECTOR
#define SECTOR(boot) 0
#else
#define SECTOR(boot) (boot % 2)
#endif

/* 3. The host checks the pool's header on each read. */
#ifdef WITHOUT_HEADER
#define HEADER_RIGHT(medium) true
#else
#define HEADER_RIGHT(medium) (medium != UNMOUNTED)
#endif

/* 3. A slot enters the terms only after another host has read the host's nonce there. */
#ifdef WITHOUT_NONCE
#define NONCE_ECHOED true
#else
#define NONCE_ECHOED (storage == SHARED)
#endif

/* 3. A proof by poison needs a counter that has stood still. */
#ifdef WITHOUT_STILL_COUNTER
#define STILL_TIME 0
#else
#define STILL_TIME (VALIDITY + RESET_TIME)
#endif

/* 4. The host is told only terms that are logged. Without this, it is told of a slot first. */
#ifdef WITHOUT_TERMS_LOGGED_FIRST
#define TELLS_BEFORE_LOGGING true
#else
#define TELLS_BEFORE_LOGGING false
#endif

/* 4. Terms are narrowed in the log only once the host has confirmed that it keeps to them. */
#ifdef WITHOUT_CONFIRMED_NARROWING
#define AWAITS_CONFIRMATION false
#else
#define AWAITS_CONFIRMATION true
#endif

/* 5. Poison that was seen overrides any lease, and a lost tail makes the host unsure. */
#ifdef WITHOUT_LOST_TAIL_CARE
#define POISON_DOOMS false
#define LOSS_MAKES_UNSURE false
#else
#define POISON_DOOMS true
#define LOSS_MAKES_UNSURE true
#endif

/* 5. A revocation that outlives a lost tail is never withdrawn: its proof may have been lost. */
#ifdef WITHOUT_FINAL_AFTER_LOSS
#define LOSS_MAKES_FINAL false
#else
#define LOSS_MAKES_FINAL true
#endif

/* 5. A host that is unsure at a second loss is still judged against the first. */
#ifdef WITHOUT_EARLIER_LOSS
#define EARLIER_LOSS_COUNTS false
#else
#define EARLIER_LOSS_COUNTS logged.unsure
#endif

/* 5. An unsure host reports from a new incarnation, which no older notice can reach. */
#ifdef WITHOUT_NEW_INCARNATION
#define OLD_NOTICES_ARRIVE true
#else
#define OLD_NOTICES_ARRIVE false
#endif

/* Half of the other hosts store an entry's position. Without this, to be logged is enough. */
#ifdef WITHOUT_REMEMBERING
#define REMEMBERED(entry) true
#else
#define REMEMBERED(entry) (2 * entry.stored_by >= OTHERS)
#endif

/* A quarantine cuts the path to storage. Without this, frozen guests are enough. */
#ifdef WITHOUT_PATH_CUT
#define QUARANTINE_VERIFIED (phase == FROZEN || phase == CUT)
#else
#define QUARANTINE_VERIFIED (phase == CUT)
#endif

/* A host that is revoked or proven off is not released. */
#ifdef WITHOUT_RELEASE_CHECK
#define COUNTED_OFF false
#else
#define COUNTED_OFF (logged.standing != TRUSTED)
#endif

/* -DREACH=RESET, say, makes that event an error, to show that it can happen. */
#define POISON_PROOF 1
#define LEASE_PROOF 2
#define RELEASE 3
#define RESET 4
#ifndef REACH
#define REACH 0
#endif
#define reached(event) assert(REACH != event)

/* Terms, from narrow to wide: what may keep the host from being reset. */
#define LEASE_ONLY 0
#define SLOT 1
#define DISARMED 2

#define OLD_BOOT 1
#define THIS_BOOT 2
#define POISONED (poison[SECTOR(THIS_BOOT)] == THIS_BOOT)

mtype = { RUNNING, FROZEN, CUT, OFF };
mtype = { SHARED, CLONE, UNMOUNTED };
mtype = { TRUSTED, REVOKED, FINAL, PROVEN };

/* The host. A validity counts the ticks in which it still holds, this one included. */
mtype phase = RUNNING;
mtype storage;              /* a clone has the pool's header, and a beat of this boot */
byte terms = LEASE_ONLY;
byte slot;
byte watchdog;              /* the ticks that it will survive */
bool doomed;

/* Messages. The host may act on one from the moment that it is sent, or on none. */
byte lease = LEASE + 1;     /* the newest renewal, which outlasts all earlier ones */
bool release;               /* a valid renewal names the present quarantine */
byte notice;                /* the widest terms that are on their way */
bool poison_ordered;

/* The shared medium, and the host that watches it. A wait counts down to zero. */
byte poison[2];             /* the boot that each sector names */
/* For old poison and a still counter. Once zero it stays so: no later reading need arrive. */
byte reading_wait = RESET_TIME;

/* The log, as what its entries add up to. */
typedef Log { byte allowed; mtype standing = TRUSTED; bool unsure };
Log logged;
Log kept;                   /* what a loss would leave, once there is a tail */
bool has_tail;

/* The newest entry of each kind that must be remembered. */
typedef Entry { byte stored_by; bool in_tail };
Entry revocation;
Entry new_terms;
byte beyond;                /* how many other hosts have stored a position in a tail */

/* The leader. It waits from its last renewal, its term's start and the remembered revocation. */
byte proof_wait = LEASE + RESET_TIME;
bool elsewhere;             /* the guest has begun on another host */

#define max(a, b) (a > b -> a : b)
#define count_down(timer, floor) timer = (timer > floor -> timer - 1 : timer)
#define REVOKING (logged.standing == REVOKED || logged.standing == FINAL)
#define COVERED (lease > 0 || slot > 0 || terms == DISARMED)

inline copy(from, to) {
    to.allowed = from.allowed; to.standing = from.standing; to.unsure = from.unsure
}

inline append(entry) { entry.stored_by = 0; entry.in_tail = has_tail }

inline forget(entry) { entry.stored_by = 0; entry.in_tail = false }

inline store(entry) {
    entry.stored_by++;
    beyond = (entry.in_tail -> max(beyond, entry.stored_by) : beyond);
    entry.in_tail = entry.in_tail && !REMEMBERED(entry)
}

inline log_terms(these) {
    logged.allowed = these;
    if :: these == LEASE_ONLY -> forget(new_terms) :: else -> append(new_terms) fi
}

inline narrow(these) {
    if
    :: AWAITS_CONFIRMATION -> terms = (terms > these -> these : terms); notice = 0; slot = 0
    :: else
    fi;
    log_terms(these)
}

inline wait_out_lease() { proof_wait = LEASE + RESET_TIME }

inline renew() { lease = LEASE + 1; wait_out_lease() }

inline end_revocation(outcome) {
    logged.standing = outcome; forget(revocation); proof_wait = max(proof_wait, RESET_TIME)
}

/* The beat, then the read. A slower round would see more poison and give less validity. */
inline round(medium) {
    if
    :: medium == SHARED && reading_wait > 0 -> reading_wait = max(reading_wait, STILL_TIME)
    :: else
    fi;
    if
    :: medium == SHARED && POISONED -> doomed = POISON_DOOMS
    :: else -> slot = (HEADER_RIGHT(medium) -> VALIDITY + 1 : slot)
    fi
}

/* The agent can stall for a whole timeout between deciding to feed and feeding. So, twice. */
inline feed() {
    if
    :: !doomed && (phase == RUNNING && COVERED || QUARANTINE_VERIFIED) -> watchdog = 2 * WATCHDOG
    :: else
    fi
}

inline tick() {
    if
    :: watchdog > 0 -> watchdog--
    :: watchdog == 0 && terms == DISARMED
    :: else -> phase = OFF; printf("the watchdog resets the host\n"); reached(RESET)
    fi;
    count_down(slot, 0);
    count_down(lease, 0);
    release = release && lease > 0;
    /* The last RESET_TIME of each wait passes only after what it is counted from. */
    count_down(reading_wait, (POISON_COUNTS -> 0 : RESET_TIME));
    count_down(proof_wait, (REVOKING && REVOCATION_DURABLE -> 0 : RESET_TIME))
}

inline lose_tail() {
    copy(kept, logged);
    has_tail = false; kept.allowed = LEASE_ONLY; kept.standing = TRUSTED; kept.unsure = false;
    forget(revocation); forget(new_terms);
    logged.unsure = LOSS_MAKES_UNSURE;
    if :: logged.standing == REVOKED && LOSS_MAKES_FINAL -> logged.standing = FINAL :: else fi
}

/* One indivisible step, and its line in a counterexample. A reset host can do no more harm. */
#define step(text, guard, effect) \
    d_step { phase != OFF && (guard) -> printf(text); printf("\n"); effect; feed() }

active proctype pool() {
    poison[SECTOR(OLD_BOOT)] = OLD_BOOT;
    if
    :: step("the host has a clone of the storage", true, storage = CLONE)
    :: step("the host has the shared storage", true, storage = SHARED)
    fi;
end:
    do
    :: step("a tick passes", true, tick())

    /* The guest. While the path is open, a write may always be queued. */
    :: step("the host runs the guest", phase == RUNNING, assert(!elsewhere))
    :: step("a queued write lands", phase == FROZEN, assert(!elsewhere))

    /* The host. It may enter quarantine at any time, since any cover may have failed to arrive. */
    :: step("the host beats and reads", phase == RUNNING && terms == SLOT, round(storage))
    :: step("the host beats and reads in an unmounted directory",
            phase == RUNNING && terms == SLOT, round(UNMOUNTED))
    :: step("the host takes new terms", notice > terms, terms = notice; notice = 0)
    :: step("the host freezes the guest", phase == RUNNING, phase = FROZEN; slot = 0)
    :: step("the host cuts the path", phase == FROZEN, phase = CUT)
    :: step("the host resumes the guest", release && !doomed,
            phase = RUNNING; release = false; reached(RELEASE))

    /* The other hosts. */
    :: step("poison lands", poison_ordered && !POISONED, poison[SECTOR(THIS_BOOT)] = THIS_BOOT)
    :: step("a late write for the old boot lands", POISONED,
            poison[SECTOR(OLD_BOOT)] = OLD_BOOT;
            if
            :: reading_wait > 0 && !POISON_COUNTS -> reading_wait = max(reading_wait, RESET_TIME)
            :: else
            fi)
    :: step("another host stores the revocation", REVOKING && !REMEMBERED(revocation),
            store(revocation))
    :: step("another host stores the terms", logged.allowed > terms && !REMEMBERED(new_terms),
            store(new_terms))

    /* The leader and the terms. */
    :: step("the leader logs the slot", logged.allowed == LEASE_ONLY && NONCE_ECHOED,
            log_terms(SLOT))
    :: step("the leader logs a disarm", logged.allowed < DISARMED, log_terms(DISARMED))
    :: step("the leader sends the terms", logged.allowed > terms && REMEMBERED(new_terms),
            notice = max(notice, logged.allowed))
    :: step("the leader sends the slot unlogged",
            TELLS_BEFORE_LOGGING && terms == LEASE_ONLY && NONCE_ECHOED, notice = max(notice, SLOT))
    :: step("the leader narrows the terms to the slot",
            logged.allowed > SLOT && logged.standing == TRUSTED && NONCE_ECHOED, narrow(SLOT))
    :: step("the leader narrows the terms to the lease",
            logged.allowed > LEASE_ONLY && logged.standing == TRUSTED, narrow(LEASE_ONLY))

    /* The leader and the lease. It may act on any old heartbeat, and lose patience at any time. */
    :: step("the leader renews", logged.standing == TRUSTED, renew())
    :: step("the leader releases", QUARANTINE_VERIFIED && !COUNTED_OFF && !logged.unsure,
            renew(); release = true)
    :: step("the leader revokes", logged.standing == TRUSTED,
            logged.standing = REVOKED; append(revocation))
    :: step("the leader withdraws the revocation", logged.standing == REVOKED,
            end_revocation(TRUSTED))
    :: step("the leader orders poison", REVOKING && REVOCATION_DURABLE && logged.allowed == SLOT,
            logged.standing = FINAL; poison_ordered = true)
    :: step("the leader logs the proof, and the guest begins elsewhere",
            REVOKING && !logged.unsure && proof_wait == 0 &&
            (logged.allowed == LEASE_ONLY ||
             logged.allowed == SLOT && logged.standing == FINAL && reading_wait == 0),
            end_revocation(PROVEN); elsewhere = true;
            reached((logged.allowed == SLOT -> POISON_PROOF : LEASE_PROOF)))

    /* Changes of leader, and losses of the log's tail, any number of each. */
    :: step("a new leader takes over", true, wait_out_lease())
    :: step("what is logged from here on will be lost", !has_tail,
            has_tail = true; copy(logged, kept); beyond = (EARLIER_LOSS_COUNTS -> beyond : 0))
    :: step("the tail is lost, and a new leader takes over", has_tail,
            lose_tail(); wait_out_lease())
    :: step("most other hosts remember nothing beyond the log",
            logged.unsure && 2 * (OTHERS - beyond) > OTHERS, logged.unsure = false)
    :: step("the host reports its terms, and no quarantine", logged.unsure && phase == RUNNING,
            logged.unsure = false; log_terms(terms); notice = (OLD_NOTICES_ARRIVE -> notice : 0))
    od
}
