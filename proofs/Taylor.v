(** One step of a Taylor method encloses the solution of a differential equation. *)

From Coq Require Import Classical.
From VerifiedBounds Require Export Runs.

(** ** Continuity and derivatives on [0, h], one-sided at its ends *)

Definition continuous (h : R) (f : R -> R) (t : R) : Prop :=
  forall e, 0 < e -> exists d, 0 < d /\ forall u, 0 <= u <= h -> Rabs (u - t) < d -> Rabs (f u - f t) < e.

Definition has_rate (h : R) (f : R -> R) (t l : R) : Prop :=
  forall e, 0 < e -> exists d, 0 < d /\
    forall u, 0 <= u <= h -> u <> t -> Rabs (u - t) < d -> Rabs ((f u - f t) / (u - t) - l) < e.

Lemma derivative_is_rate h f t l : derivable_pt_lim f t l -> has_rate h f t l.
Proof.
  intros slope e small. destruct (slope e small) as [d near]. exists d. split; [apply cond_pos|].
  intros u _ ? ?. replace (f u) with (f (t + (u - t))) by (f_equal; ring). apply near; lra.
Qed.

Lemma rate_is_derivative h f t l : 0 < t < h -> has_rate h f t l -> derivable_pt_lim f t l.
Proof.
  intros within rate e small. destruct (rate e small) as (d & ? & near).
  assert (room : 0 < Rmin d (Rmin t (h - t))) by (repeat apply Rmin_pos; lra).
  exists (mkposreal _ room). simpl. intros v ? close.
  apply Rmin_Rgt_l in close as [? close]. apply Rmin_Rgt_l in close as [? ?].
  specialize (near (t + v)). replace (t + v - t) with v in near by ring. apply near; split_Rabs; lra.
Qed.

Lemma rate_continuous h f t l : has_rate h f t l -> continuous h f t.
Proof.
  intros rate e small. destruct (rate 1 Rlt_0_1) as (d & ? & near). pose proof (Rabs_pos l).
  set (reach := e / (Rabs l + 1)). assert (reach * (Rabs l + 1) = e) by (unfold reach; field; lra).
  exists (Rmin d reach). split; [apply Rmin_pos; nra|].
  intros u within close. apply Rmin_Rgt_l in close as [close ?].
  destruct (Req_dec u t) as [-> | apart]; [split_Rabs; lra|].
  specialize (near u within apart close). set (q := (f u - f t) / (u - t)) in *.
  replace (f u - f t) with (q * (u - t)) by (unfold q; field; lra). rewrite Rabs_mult.
  pose proof (Rabs_triang_inv q l). pose proof (Rabs_pos (u - t)). nra.
Qed.

Lemma continuous_shorter h h' f t : continuous h f t -> h' <= h -> continuous h' f t.
Proof.
  intros joined ? e small. destruct (joined e small) as (d & ? & near).
  exists d. split; [lra|]. intros. apply near; lra.
Qed.

Lemma continuous_scale h c f t : continuous h f t -> continuous h (fun u => c * f u) t.
Proof.
  intros joined e small. pose proof (Rabs_pos c).
  set (part := e / (Rabs c + 1)). assert (part * (Rabs c + 1) = e) by (unfold part; field; lra).
  destruct (joined part) as (d & ? & near); [nra|]. exists d. split; [lra|]. intros u within close.
  specialize (near u within close). rewrite <- Rmult_minus_distr_l, Rabs_mult.
  pose proof (Rabs_pos (f u - f t)). nra.
Qed.

(** Holding [f] constant outside [0, h] gives the two-sided continuity that the library's [MVT] asks for. *)
Definition clamp (h u : R) : R := Rmax 0 (Rmin u h).

Lemma clamp_within h u : 0 <= u <= h -> clamp h u = u.
Proof. intros. unfold clamp. rewrite Rmin_left, Rmax_right; lra. Qed.

Lemma clamp_continuous h f t : 0 <= t <= h -> continuous h f t -> continuity_pt (fun u => f (clamp h u)) t.
Proof.
  intros within joined e small. destruct (joined e small) as (d & ? & near). exists d. split; [lra|].
  simpl. unfold R_dist. intros u [_ close]. rewrite (clamp_within h t within).
  apply near; unfold clamp, Rmin; destruct (Rle_dec u h); unfold Rmax; destruct (Rle_dec _ _); split_Rabs; lra.
Qed.

Lemma mean_value h f f' q q' : 0 < h ->
  (forall t, 0 <= t <= h -> continuous h f t) ->
  (forall t, 0 < t < h -> derivable_pt_lim f t (f' t)) ->
  (forall t, derivable_pt_lim q t (q' t)) ->
  exists t, 0 < t < h /\ f h - q h = f 0 - q 0 + (f' t - q' t) * h.
Proof.
  intros long joined df dq. set (gap := fun u => f (clamp h u) - q u).
  assert (slope : forall t, 0 < t < h -> derivable_pt_lim gap t (f' t - q' t)).
  { intros t within. apply (derivable_pt_lim_minus (fun u => f (clamp h u)) q); [|apply dq].
    apply (derivable_pt_lim_locally_ext f _ t 0 h); auto. intros. rewrite clamp_within; lra. }
  destruct (MVT gap id 0 h (fun t within => exist _ _ (slope t within)) (fun t _ => derivable_pt_id t) long)
    as (t & within & equal).
  - intros t ?. apply (continuity_pt_minus (fun u => f (clamp h u)) q); [apply clamp_continuous; auto|].
    apply derivable_continuous_pt. exists (q' t). apply dq.
  - intros. apply derivable_continuous_pt, derivable_pt_id.
  - exists t. split; [exact within|]. rewrite derive_pt_id in equal. simpl in equal.
    unfold gap, id in equal. rewrite !clamp_within in equal; lra.
Qed.

(** ** Taylor's theorem with an interval remainder *)

(** The polynomial with coefficients [c] below degree [p], and [r] at degree [p]. *)
Definition expansion (p : nat) (c : nat -> R) (r s : R) : R := sum p (fun k => c k * s ^ k) + r * s ^ p.

Lemma expansion_start p c r : expansion (S p) c r 0 = c O.
Proof. unfold expansion. rewrite sum_shift, sum_zero; intros; simpl; ring. Qed.

Lemma expansion_slope p c r s :
  derivable_pt_lim (expansion (S p) c r) s (expansion p (fun k => INR (S k) * c (S k)) (INR (S p) * r) s).
Proof.
  assert (term : forall a k, derivable_pt_lim (fun u => a * u ^ S k) s (INR (S k) * a * s ^ k)).
  { intros. replace (INR (S k) * a * s ^ k) with (a * (INR (S k) * s ^ k)) by ring.
    apply (derivable_pt_lim_scal (fun u => u ^ S k)), (derivable_pt_lim_pow s (S k)). }
  revert r. induction p as [|p IH]; intros r.
  - exact (derivable_pt_lim_plus _ _ _ _ _ (derivable_pt_lim_const (0 + c O * 1) s) (term r O)).
  - exact (derivable_pt_lim_plus _ _ _ _ _ (IH (c (S p))) (term r (S p))).
Qed.

(** [g k] is the [k]-th derivative of [g 0] over [k!]. Only [g 0] need be continuous at [s] itself. *)
Definition coefficients (p : nat) (g : nat -> R -> R) (s : R) : Prop :=
  continuous s (g O) s /\
  (forall k t, (k < p)%nat -> 0 <= t < s -> continuous s (g k) t) /\
  (forall k t, (k < p)%nat -> 0 < t < s -> derivable_pt_lim (g k) t (INR (S k) * g (S k) t)).

Lemma derived_coefficients p g s t : coefficients (S (S p)) g s -> 0 < t < s ->
  coefficients (S p) (fun k u => INR (S k) * g (S k) u) t.
Proof.
  intros (_ & joined & slope) within. repeat split.
  - apply continuous_scale, (continuous_shorter s); [apply joined; [lia|]|]; lra.
  - intros k u ? ?. apply continuous_scale, (continuous_shorter s); [apply joined; [lia|]|]; lra.
  - intros k u ? ?. apply (derivable_pt_lim_scal (g (S k))), slope; [lia | lra].
Qed.

Lemma taylor_mean_value p g r s : 0 < s -> coefficients (S p) g s -> exists t, 0 < t < s /\
  g O s - expansion (S p) (fun k => g k 0) r s =
  (INR 1 * g 1%nat t - expansion p (fun k => INR (S k) * g (S k) 0) (INR (S p) * r) t) * s.
Proof.
  intros long (last & joined & slope).
  destruct (mean_value s (g O) (fun t => INR 1 * g 1%nat t) (expansion (S p) (fun k => g k 0) r)
    (expansion p (fun k => INR (S k) * g (S k) 0) (INR (S p) * r)) long) as (t & within & equal).
  - intros t [? [? | ->]]; [apply joined; [lia | lra] | exact last].
  - intros. apply slope; [lia | lra].
  - intros. apply (expansion_slope p (fun k => g k 0)).
  - exists t. rewrite expansion_start in equal. split; lra.
Qed.

Theorem taylor_remainder p g lo hi s : (1 <= p)%nat -> 0 < s -> coefficients p g s ->
  (forall t, 0 < t < s -> lo <= g p t <= hi) ->
  expansion p (fun k => g k 0) lo s <= g O s <= expansion p (fun k => g k 0) hi s.
Proof.
  destruct p as [|p]; [lia|]. intros _. revert g lo hi s.
  induction p as [|p IH]; intros g lo hi s long smooth range;
    destruct (taylor_mean_value _ g lo s long smooth) as (t & t_within & below);
    destruct (taylor_mean_value _ g hi s long smooth) as (u & u_within & above).
  - pose proof (range t t_within). pose proof (range u u_within). unfold expansion in *. simpl in *. nra.
  - assert (derived : forall v, 0 < v < s ->
      expansion (S p) (fun k => INR (S k) * g (S k) 0) (INR (S (S p)) * lo) v <= INR 1 * g 1%nat v <=
      expansion (S p) (fun k => INR (S k) * g (S k) 0) (INR (S (S p)) * hi) v).
    { intros v within. apply (IH (fun k w => INR (S k) * g (S k) w)); [lra | eapply derived_coefficients; eauto|].
      intros w ?. split; (apply Rmult_le_compat_l; [apply pos_INR | apply range; lra]). }
    destruct (derived t t_within) as [? _], (derived u u_within) as [_ ?]. nra.
Qed.

(** ** The first exit from an open box *)

Lemma real_induction h (P : R -> Prop) :
  (forall t, 0 <= t <= h -> (forall u, 0 <= u < t -> P u) -> P t) ->
  (forall t, 0 <= t <= h -> P t -> exists d, 0 < d /\ forall u, t <= u <= h -> u < t + d -> P u) ->
  forall t, 0 <= t <= h -> P t.
Proof.
  intros closed open t within. set (reached := fun s => s <= h /\ forall u, 0 <= u < s -> P u).
  assert (start : reached 0) by (split; intros; [|exfalso]; lra).
  destruct (completeness reached) as (m & upper & least); [exists h; intros s []; auto | eauto |].
  assert (range : 0 <= m <= h) by (split; [apply upper, start | apply least; intros s []; auto]).
  assert (before : forall u, 0 <= u < m -> P u).
  { intros u ?. apply NNPP. intros fails. enough (m <= u) by lra.
    apply least. intros s [_ all]. apply Rnot_lt_le. intros ?. apply fails, all. lra. }
  destruct (open m range (closed m range before)) as (d & ? & after).
  assert (further : Rmin h (m + d) <= m).
  { apply upper. split; [apply Rmin_l|]. intros u [? early]. apply Rmin_Rgt_l in early as [? ?].
    destruct (Rlt_dec u m); [apply before | apply after]; lra. }
  apply closed; [exact within|]. intros. apply before. unfold Rmin in further. destruct (Rle_dec _ _); lra.
Qed.

Definition in_open_box (n : nat) (lo hi y : nat -> R) : Prop := forall i, (i < n)%nat -> lo i < y i < hi i.

Definition state (x : nat -> R -> R) (t : R) : nat -> R := fun i => x i t.

Lemma stays_a_while n lo hi x h t :
  (forall i, (i < n)%nat -> continuous h (x i) t) -> in_open_box n lo hi (state x t) ->
  exists d, 0 < d /\ forall u, 0 <= u <= h -> Rabs (u - t) < d -> in_open_box n lo hi (state x u).
Proof.
  unfold in_open_box, state. induction n as [|n IH]; intros joined inside.
  - exists 1. split; [lra | intros; lia].
  - destruct IH as (d & ? & others); auto. destruct (inside n) as [? ?]; [lia|].
    destruct (joined n ltac:(lia) (Rmin (x n t - lo n) (hi n - x n t))) as (d' & ? & near); [apply Rmin_pos; lra|].
    exists (Rmin d d'). split; [apply Rmin_pos; lra|]. intros u within close i ?.
    apply Rmin_Rgt_l in close as [? close]. destruct (Nat.eq_dec i n) as [-> | ?]; [|apply others; auto; lia].
    destruct (Rmin_Rgt_l _ _ _ (near u within close)) as [low high]. clear - low high. split_Rabs; lra.
Qed.

Theorem first_exit n lo hi x h :
  (forall i t, (i < n)%nat -> 0 <= t <= h -> continuous h (x i) t) ->
  in_open_box n lo hi (state x 0) ->
  (forall t, 0 < t <= h ->
     (forall u, 0 <= u < t -> in_open_box n lo hi (state x u)) -> in_open_box n lo hi (state x t)) ->
  forall t, 0 <= t <= h -> in_open_box n lo hi (state x t).
Proof.
  intros joined start kept. apply real_induction.
  - intros t [[? | <-] ?]; auto.
  - intros t within inside. destruct (stays_a_while n lo hi x h t) as (d & ? & near); auto.
    exists d. split; [lra|]. intros. apply near; split_Rabs; lra.
Qed.

(** ** The step *)

Section Step.
Variables (n p : nat) (h : R) (x : nat -> R -> R) (F : nat -> nat -> (nat -> R) -> R) (lo hi rlo rhi : nat -> R).
Let inside := in_open_box n lo hi.
Let predicted (i : nat) := expansion p (fun k => F k i (state x 0)).

Hypothesis order : (1 <= p)%nat.
Hypothesis joined : forall i t, (i < n)%nat -> 0 <= t <= h -> continuous h (x i) t.
Hypothesis coordinate : forall i y, (i < n)%nat -> F O i y = y i.
Hypothesis solves : forall k i t, (k < p)%nat -> (i < n)%nat -> 0 <= t <= h -> inside (state x t) ->
  has_rate h (fun u => F k i (state x u)) t (INR (S k) * F (S k) i (state x t)).
Hypothesis remainder : forall i y, (i < n)%nat -> inside y -> rlo i <= F p i y <= rhi i.
Hypothesis start : inside (state x 0).
Hypothesis fits : forall i s r, (i < n)%nat -> 0 <= s <= h -> rlo i <= r <= rhi i -> lo i < predicted i r s < hi i.

(** The state at [s] is not yet known to be inside, so only [x] itself is continuous there. *)
Lemma enclosed_so_far i s : (i < n)%nat -> 0 <= s <= h -> (forall u, 0 <= u < s -> inside (state x u)) ->
  predicted i (rlo i) s <= x i s <= predicted i (rhi i) s.
Proof.
  intros index within earlier. change (x i s) with (state x s i). rewrite <- (coordinate i (state x s) index).
  destruct (Req_dec s 0) as [-> | ?].
  { unfold predicted. replace p with (S (pred p)) by lia. rewrite !expansion_start. lra. }
  apply (taylor_remainder p (fun k u => F k i (state x u))); [exact order | lra | repeat split |].
  - apply (continuous_shorter h); [|lra]. intros e small.
    destruct (joined i s index within e small) as (d & ? & near). exists d. split; [lra|].
    intros. rewrite !coordinate by exact index. apply near; assumption.
  - intros k t ? ?. apply (continuous_shorter h); [|lra]. eapply rate_continuous, solves; auto. lra.
  - intros k t ? ?. apply (rate_is_derivative h), solves, earlier; auto; lra.
  - intros t ?. apply remainder, earlier; [exact index | lra].
Qed.

Theorem taylor_step s : 0 <= s <= h ->
  inside (state x s) /\ forall i, (i < n)%nat -> predicted i (rlo i) s <= x i s <= predicted i (rhi i) s.
Proof.
  assert (stays : forall t, 0 <= t <= h -> inside (state x t)).
  { apply first_exit; [exact joined | exact start |]. intros t ? earlier i index.
    assert (within : 0 <= t <= h) by lra. pose proof (remainder i _ index start).
    pose proof (enclosed_so_far i t index within earlier).
    pose proof (fits i t (rlo i) index within ltac:(lra)). pose proof (fits i t (rhi i) index within ltac:(lra)).
    unfold state. lra. }
  intros within. split; [auto|]. intros i index. apply enclosed_so_far; auto. intros. apply stays. lra.
Qed.

End Step.

(** ** The hypotheses can be met: x' = x from 1, to second order on [0, 1/2], in the box (1/2, 2) *)

Example growth_enclosed s : 0 <= s <= 1 / 2 -> 1 + s + s ^ 2 / 4 <= exp s <= 1 + s + s ^ 2.
Proof.
  intros within. set (F := fun k i (y : nat -> R) => match k with 2%nat => / 2 * y i | _ => y i end).
  destruct (taylor_step 1 2 (1 / 2) (fun _ => exp) F (fun _ => 1 / 2) (fun _ => 2) (fun _ => 1 / 4) (fun _ => 1))
    with (s := s) as [_ enclosed]; auto.
  - intros. eapply rate_continuous, derivative_is_rate, derivable_pt_lim_exp.
  - intros k i t ? _ _ _. apply derivative_is_rate. destruct k as [|[|k]]; [| |lia]; unfold F, state.
    + replace (INR 1 * exp t) with (exp t) by (simpl; lra). apply derivable_pt_lim_exp.
    + replace (INR 2 * (/ 2 * exp t)) with (exp t) by (simpl; lra). apply derivable_pt_lim_exp.
  - intros i y index inside. specialize (inside i index). simpl in *. lra.
  - intros i _. unfold state. rewrite exp_0. lra.
  - intros i u r _ ? ?. unfold expansion, state. simpl. rewrite exp_0. assert (0 <= u * u <= 1 / 4) by nra. nra.
  - specialize (enclosed O Nat.lt_0_1). unfold expansion, state in enclosed. simpl in *. rewrite exp_0 in enclosed. lra.
Qed.
